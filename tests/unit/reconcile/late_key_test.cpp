// Runs on the simulation's clock, so its minutes take no time.
#include <catch2/catch.hpp>
#include <clusterhost/wire.hpp>

#include "node/login.hpp"
#include "samples.hpp"

using namespace clusterhost;

namespace {

/// Whether a new node that refuses the key for `delay` is logged in to, given 15 minutes to boot.
bool gets_in(bool provider_installs_keys, Duration delay) {
  const TempDir state;
  setenv("XDG_STATE_HOME", state.path().c_str(), 1);
  const auto began = Clock::now();
  const auto provider = [&](const std::string&, const Json&) -> Json {
    return sdk::Description{{.public_keys = provider_installs_keys}};
  };
  const auto transport = [&](const Node&) -> TransportPtr {
    if (Clock::now() - began < delay) throw ConnectionError(ConnectionError::Cause::login, "no");
    return nullptr;
  };
  Cluster cluster(samples::file(), Manifest{}, {.provider = provider, .transport = transport});
  try {
    await_login(cluster, samples::worker("w"), began + 15min);
    return true;
  } catch (const ConnectionError&) {
    return false;
  }
}

}  // namespace

TEST_CASE("a key that the node installs as it boots is awaited for as long as the boot") {
  CHECK(gets_in(true, 10min));
  CHECK_FALSE(gets_in(true, 16min));
}

TEST_CASE("any other key is soon given up on") {
  CHECK(gets_in(false, 1min));
  CHECK_FALSE(gets_in(false, 2min));
}
