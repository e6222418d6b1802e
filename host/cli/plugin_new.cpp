#include <algorithm>
#include <clusterhost/provider.hpp>
#include <fstream>

#include "cli/output.hpp"
#include "cli/plugin.hpp"
#include "plugin/discovery.hpp"
#include "support/files.hpp"
#include "support/log.hpp"

namespace clusterhost::cli {
namespace {

constexpr std::string_view placeholder = "@NAME@";
constexpr std::pair<const char*, const char*> template_files[] = {
#include "cli/template_files.inc"
};

void check_name(const std::string& name) {
  const auto allowed = [](unsigned char c) { return std::isalnum(c) || c == '-' || c == '_'; };
  if (name.size() > 64 || !std::isalpha(static_cast<unsigned char>(name[0])) ||
      !std::ranges::all_of(name, allowed)) {
    throw UsageError(fmt::format("\"{}\" cannot be a plugin's name", name),
                     "use up to 64 letters, digits, - and _, starting with a letter");
  }
}

std::string fill_in(std::string text, const std::string& name) {
  for (auto at = text.find(placeholder); at != std::string::npos; at = text.find(placeholder, at)) {
    text.replace(at, placeholder.size(), name);
  }
  return text;
}

void write_project(const std::string& name) {
  std::error_code error;
  if (!fs::create_directory(name, error) && (error || !fs::is_empty(name))) {
    throw Error(fmt::format("cannot make ./{}: {}", name,
                            error ? error.message() : "it exists, and is not empty"),
                "choose another name, or run this somewhere else");
  }
  for (const auto& [file, text] : template_files) {
    const fs::path path = fs::path(name) / file;
    if (!(std::ofstream(path) << fill_in(text, name) << std::flush)) {
      throw system_failure("cannot write " + path.string());
    }
  }
}

int create(const Invocation& call) {
  const std::string& name = call.arguments.front();
  check_name(name);
  write_project(name);
  const auto plugins = discover_plugins({});
  if (const Plugin* other = plugin_for(plugins, name)) {
    log::warning("{} serves type {} already", other->manifest.path.string(), name);
  }
  const fs::path packages = installation_dir() / "lib/pkgconfig";
  if (!fs::exists(packages / "clusterhost-sdk.pc")) {
    log::warning("there is no SDK beside this clusterhost; `meson install` installs both");
  }
  if (call.has("json")) {
    print_json({{"path", fs::absolute(name).string()}, {"pkg_config_path", packages.string()}});
    return 0;
  }
  print(fmt::format(R"(wrote a working provider in ./{0}. To build and check it:

  cd {0}
  export PKG_CONFIG_PATH={1}
  meson setup build && meson compile -C build
  clusterhost plugin check build/{0}.so cluster.yaml
)",
                    name, sdk::shell_quote(packages.string())));
  return 0;
}

}  // namespace

Subcommand plugin_new_command() {
  return {
      .name = "plugin new",
      .arguments = "NAME",
      .summary = "Write a working provider project in ./NAME",
      .details = "Its nodes are directories, so it needs no account. Its README says how to go on.",
      .run = create};
}

}  // namespace clusterhost::cli
