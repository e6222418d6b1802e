#include "providers.hpp"

namespace clusterhost::local {

std::vector<sdk::ConfigKey> config_keys() {
  return {
      {"head_ip", "The head's address or name, perhaps with :PORT"},
      {"worker_ips", "The same for each worker, or {address: ..., node_type: ...}"},
      {"external_head_ip", "The head's address for clients outside its network"},
      {"forget_hosts", "Hosts that are gone for good, which `down` is not to wait for"},
      {"sandbox", "true to make nodes on this computer, in place of hosts"},
  };
}

sdk::Configuration configure_machine(const sdk::Json& provider,
                                     const sdk::ConfigureRequest& request) {
  if (!request.region.empty() || !request.zone.empty()) {
    throw sdk::Error(sdk::Code::invalid, "the local provider has no regions or zones");
  }
  if (!request.host.empty()) return {{{"type", "local"}, {"head_ip", request.host}}};
  if (provider.contains("head_ip")) {
    throw sdk::Error(sdk::Code::invalid, "none of the hosts is set aside for the controller",
                     "name one in the settings, as jobs.controller.host");
  }
  return {{{"type", "local"}, {"sandbox", true}}};
}

namespace {

std::unique_ptr<sdk::Provider> make(const sdk::Context& context) {
  const bool sandbox = context.cluster().provider.value("sandbox", sdk::Json()) == true;
  return sandbox ? make_sandbox(context) : make_static_hosts(context);
}

}  // namespace
}  // namespace clusterhost::local

CLUSTERHOST_PLUGIN(clusterhost::local::make, "local", CLUSTERHOST_VERSION, "local")
