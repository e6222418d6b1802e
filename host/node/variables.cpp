#include "node/variables.hpp"

#include "config/variables.hpp"
#include "node/container.hpp"
#include "node/scripts.hpp"
#include "support/digest.hpp"
#include "support/log.hpp"

namespace clusterhost {
namespace {

constexpr const char* version_line = "version 1\n";
/// A longer value might not fit on a command line, once it has been quoted for each shell.
constexpr std::size_t longest_inline_value = 256;

/// `files` has names and contents by turns.
ScriptCall store_call(const std::string& node_dir, const Strings& files) {
  ScriptCall call{scripts::store_variables, {node_dir}};
  if (files.empty()) return call;
  call.arguments.insert(call.arguments.end(), {"mask.pl", std::string(scripts::mask_output.text),
                                               "load", std::string(scripts::load_variables.text)});
  call.arguments.insert(call.arguments.end(), files.begin(), files.end());
  return call;
}

void lend_variables(Transport& place, const ClusterSpec& spec, const Variables& given,
                    Environment& environment) {
  std::string lent;
  // A saved copy knows less than the node does.
  const Variables declared = spec.why_saved_copy.empty() ? spec.variables : Variables();
  for (const auto& [name, variable] : overlaid(declared, given)) {
    if (!variable.value || variable.is_secret) environment.required.push_back(name);
    if (!variable.value) continue;
    if (variable.is_secret || variable.is_from_flag ||
        variable.value->size() > longest_inline_value) {
      lent += to_line(name, variable) + "\n";
    } else {
      environment.from_file[name] = *variable.value;
    }
  }
  if (lent.empty()) return;
  environment.lent_file = "secrets-" + random_token();
  try {
    place.check("pass on the variables",
                store_call(environment.node_dir, {environment.lent_file, version_line + lent}));
  } catch (const ConnectionError&) {
    throw;
  } catch (const Error& error) {
    // The disk may be full, and this command be the one that makes room.
    if (!given.empty()) throw;
    environment.lent_file.clear();
    log::warning("{}\nthe command gets the secrets and long values of the last `up`", error.what());
  }
}

/// For a command that may have failed before it began.
void take_back_variables(Transport& place, const Environment& environment) {
  if (environment.lent_file.empty() || !place.alive()) return;
  try {
    const Shield shield(1200ms);
    place.ask(fmt::format("rm -f ~/{}/variables/{}", environment.node_dir, environment.lent_file));
  } catch (const Error& error) {
    log::debug("{}", error.what());  // `down` removes it.
  }
}

bool may_have_secrets(const Cluster& cluster, const Node& node) {
  const std::string& state = tag_of(node, tag::secrets);
  // Listings lag.
  return state == secrets::stored || (is_ready(node) && has_secrets(cluster.spec().variables));
}

}  // namespace

Step store_variables_step(const Cluster& cluster, const Node& node, const Variables& variables,
                          const std::optional<Container>& container) {
  std::string envs = version_line;
  std::string hidden = version_line;
  for (auto [name, variable] : variables) {
    if (variable.is_secret) {
      hidden += to_line(name, variable) + "\n";
      variable.value.reset();  // Its name outlasts `erase_secrets`.
    }
    envs += to_line(name, variable) + "\n";
  }
  std::string script =
      store_call(cluster.relative_node_dir(node),
                 variables.empty() ? Strings() : Strings{"secrets", hidden, "envs", envs})
          .text();
  if (container) {
    // Bash prints the text of a pipeline that is killed, so the secrets must not be part of it.
    script = fmt::format("call={}; printf %s \"$call\" | {}", shell_quote(sized(script)),
                         in_container(*container, run_input));
  }
  return {"variables", container ? "store them in the container" : "store them", script};
}

int with_lent_variables(Transport& place, const ClusterSpec& spec, const Variables& given,
                        Environment environment,
                        const std::function<int(const Environment&)>& run) {
  try {
    lend_variables(place, spec, given, environment);
    const int status = run(environment);
    if (status != 0) take_back_variables(place, environment);
    return status;
  } catch (...) {
    take_back_variables(place, environment);
    throw;
  }
}

void erase_secrets(Cluster& cluster, const Node& node, bool keeps_disk, bool whole_cluster,
                   const std::function<void()>& check) {
  const sdk::Capabilities& can = cluster.can();
  // `vacate` clears a machine that lives on.
  if (node.state != State::running || can.reuses_machines || can.self_setup ||
      !may_have_secrets(cluster, node)) {
    return;
  }
  check();
  const ScriptCall call{
      scripts::erase_secrets,
      {cluster.relative_node_dir(node), whole_cluster ? tag_of(node, tag::life) : ""}};
  try {
    const Deadline deadline(20s, "it does not answer");
    const TransportPtr host = cluster.reach(node).host;
    host->check("erase its secrets", call);
    if (!keeps_disk) return;
    const auto record = probe_node(cluster, node, Look::record_only).record;
    if (const auto container = described_container(record ? record->container : Json())) {
      host->check("erase the secrets in its container",
                  fmt::format("! {} || {}", container_runs_script(*container),
                              in_container(*container, call.text())));
    }
    cluster.provider().set_tags({{node.id, {{tag::secrets, secrets::erased}}}});
  } catch (const Error& error) {
    log::write(keeps_disk ? log::Level::warning : log::Level::debug,
               fmt::format("secrets may be left on the disk of {}: {}\n`down --purge` removes it",
                           label_of(node), error.what()));
  }
}

}  // namespace clusterhost
