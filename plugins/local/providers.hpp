#pragma once

#include <clusterhost/provider.hpp>

namespace clusterhost::local {

std::unique_ptr<sdk::Provider> make_sandbox(const sdk::Context& context);
std::unique_ptr<sdk::Provider> make_static_hosts(const sdk::Context& context);

/// The `provider` keys of both forms.
std::vector<sdk::ConfigKey> config_keys();

}  // namespace clusterhost::local
