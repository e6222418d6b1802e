// simulation [--first] FROM TO   plays those seeds, and prints each or the first that fails
// simulation SEED                tells the story of one
// A seed that ends in 5 gives the node types alternatives. One that ends in 3 begins with a race.
// One that ends in 1 may end in an autostop.
// The seeds from 1000001 on are stories of a managed job, and those from 2000001 on of a failover.
#include <fcntl.h>
#include <unistd.h>

#include "story.hpp"
#include "support/fd.hpp"
#include "support/log.hpp"

int main(int argc, char** argv) {
  using namespace clusterhost;
  if (argc < 2) return 2;
  const bool stops_at_first = std::string_view(argv[1]) == "--first";
  const auto first = std::stoull(argv[stops_at_first ? 2 : 1]);
  const auto last = std::stoull(argv[argc - 1]);
  log::configure({.verbose = argc == 2});
  if (argc > 2) dup2(Fd(open("/dev/null", O_WRONLY)).get(), STDERR_FILENO);

  const TempDir dir("/dev/shm");
  int failures = 0;
  auto seed = first;
  for (; seed <= last && failures < (stops_at_first ? 1 : 20); ++seed) {
    const std::string verdict = simulation::play(seed, dir.path() / "state");
    if (verdict.empty()) continue;
    fmt::print("seed {}: {}\n", seed, verdict);
    std::fflush(stdout);
    ++failures;
  }
  fmt::print("{} of {} seeds failed\n", failures, seed - first);
  return failures == 0 ? 0 : 1;
}
