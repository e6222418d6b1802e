#include "bundle/service.hpp"

#include "bundle/scripts.hpp"
#include "node/shell.hpp"

namespace clusterhost {

Service::Service(Cluster& cluster, const Node& node, const std::string& name)
    : Service(cluster, node, name, cluster.reach(node).host) {}

Service::Service(Cluster& cluster, const Node& node, const std::string& name, TransportPtr host)
    : host_(std::move(host)),
      name_(name),
      dir_(dir_of(cluster, node, name)),
      may_boot_(!cluster.can().shares_computer && !cluster.can().shares_hosts) {}

std::string Service::dir_of(const Cluster& cluster, const Node& node, const std::string& name) {
  return cluster.relative_node_dir(node) + "/services/" + name;
}

std::string Service::run(const std::string& what, Strings arguments) {
  arguments.insert(arguments.begin(), dir_);
  const Strings lines = split(
      host_->check(fmt::format("{} the {}", what, name_), ScriptCall{scripts::service, arguments}),
      '\n');
  return lines.empty() ? "" : lines.back();
}

bool Service::start(const Bundle& bundle, const Options& options) {
  const bool at_boot = options.at_boot && may_boot_;
  Strings command{bundle.program()};
  command.insert(command.end(), options.arguments.begin(), options.arguments.end());
  // In braces, so that bash has read it all before the file can be replaced.
  const std::string file =
      fmt::format("# Written by clusterhost (version 1){}.\n{{\ncommand=({})\nleased={}\n{}}}",
                  at_boot ? ", and run at boot" : "", shell_join(command),
                  options.is_leased ? "yes" : "", scripts::supervisor.text);
  return run("start", {"start", bundle.dir, file, at_boot ? "yes" : ""}) == "started";
}

void Service::revive() {
  host_->check("start the " + name_,
               fmt::format("[[ ! -e ~/{0}/run ]] || exec bash --norc ~/{0}/run", dir_));
}

void Service::stop() { run("stop", {"stop"}); }

void Service::skip_boot() { run("change", {"skip-boot"}); }

Service::Status Service::status() {
  const Strings words = split(run("look at", {"status"}), ' ');
  if (words.size() != 3) return {};
  return {words[0] == "yes", words[1] == "yes", std::atoi(words[2].c_str())};
}

void Service::read_log(int lines, bool follow, const Sink& sink) {
  Output output;
  output.status = watch_interruptibly(
      *host_, fmt::format("tail -n {} {} ~/{}/log; exit", lines, follow ? "-F" : "", dir_),
      {.out = sink, .err = keep_tail(output.err, 4096)});
  if (output.status == 0) return;
  throw Error(fmt::format("cannot read the log of the {}: {}", name_, output.complaint()),
              follow ? "its node may have gone: see `clusterhost status`" : "");
}

}  // namespace clusterhost
