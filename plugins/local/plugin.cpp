#include "providers.hpp"

namespace clusterhost::local {

std::vector<sdk::ConfigKey> config_keys() {
  return {
      {"head_ip", "The head's address or name, perhaps with :PORT"},
      {"worker_ips", "The same for each worker, or {address: ..., node_type: ...}"},
      {"external_head_ip", "The head's address for clients outside its network"},
      {"sandbox", "true to make nodes on this computer, in place of hosts"},
  };
}

namespace {

std::unique_ptr<sdk::Provider> make(const sdk::Context& context) {
  const bool sandbox = context.cluster().provider.value("sandbox", sdk::Json()) == true;
  return sandbox ? make_sandbox(context) : make_static_hosts(context);
}

}  // namespace
}  // namespace clusterhost::local

CLUSTERHOST_PLUGIN(clusterhost::local::make, "local", "0.1.0", "local")
