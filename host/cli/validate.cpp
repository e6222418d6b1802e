#include "cli/cluster_access.hpp"
#include "plan/difference.hpp"

namespace clusterhost::cli {
namespace {

void mask_secrets(Json& value, bool is_secret) {
  if (is_secret && value.is_string()) value = "(hidden)";
  if (!value.is_structured()) return;
  for (const auto& item : value.items())
    mask_secrets(item.value(), is_secret || names_secret(item.key()));
}

int validate(const Invocation& call) {
  ClusterFile file = read_file_argument(call);
  const bool has_plugin = open_provider(call, file, true) != nullptr;
  report_diagnostics(file);
  if (call.has("json")) {
    mask_secrets(file.resolved["provider"], false);
    for (Json& type : file.resolved["available_node_types"]) {
      if (type.contains("node_config")) mask_secrets(type["node_config"], false);
    }
    print_json(file.resolved);
    return 0;
  }
  int least = 0;
  for (const auto& [name, type] : file.spec.node_types) least += type.min_workers;
  print(printable(fmt::format("{} is valid{}: cluster {} on {}, with a head and at least {}\n",
                              file.name,
                              has_plugin ? "" : " as far as can be told without its plugin",
                              file.spec.name, file.spec.provider_type, counted(least, "worker"))));
  return 0;
}

}  // namespace

Subcommands validate_commands() {
  return {{.name = "validate",
           .arguments = "FILE",
           .summary = "Check a cluster file, offline",
           .details = "Needs no credentials. With --json, prints the file with its defaults "
                      "applied and its secrets hidden.",
           .flags = file_flags() + count_flags(),
           .run = validate}};
}

}  // namespace clusterhost::cli
