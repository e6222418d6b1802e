// Providers that keep the contract, each in the manner of another kind of service.
#pragma once

#include <clusterhost/provider.hpp>

/// Chooses by `provider.style`: "plain", "cloud", "ssh" or "managed".
std::unique_ptr<clusterhost::sdk::Provider> make_mock(const clusterhost::sdk::Context& context);
