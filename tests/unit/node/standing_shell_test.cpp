#include "transport/standing_shell.hpp"

#include <catch2/catch.hpp>

using namespace clusterhost;

namespace {

struct CutOff : Transport {
  int run(const std::string&, const Streams&) override {
    throw ConnectionError(ConnectionError::Cause::dropped, "it hung up");
  }
  int run_on_terminal(const std::string& script) override { return run(script, {}); }
};

}  // namespace

TEST_CASE("a standing shell's lost connection is not taken for a failed script") {
  CutOff node;
  StandingShell shell(node);
  CHECK_THROWS_AS(shell.capture("true"), ConnectionError);
}
