#pragma once

#include <clusterhost/provider.hpp>

namespace clusterhost::local {

std::unique_ptr<sdk::Provider> make_sandbox(const sdk::Context& context);
std::unique_ptr<sdk::Provider> make_static_hosts(const sdk::Context& context);

/// The `provider` keys of both forms.
std::vector<sdk::ConfigKey> config_keys();

/// The host that is asked for, or else the sandbox. Either kind of provider answers the same.
sdk::Configuration configure_machine(const sdk::Json& provider,
                                     const sdk::ConfigureRequest& request);

}  // namespace clusterhost::local
