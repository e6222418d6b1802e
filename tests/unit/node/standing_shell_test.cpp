#include "transport/standing_shell.hpp"

#include <catch2/catch.hpp>
#include <csignal>

#include "node/scripts.hpp"
#include "support/files.hpp"

using namespace clusterhost;

namespace {

struct CutOff : Transport {
  int run(const std::string&, const Streams&) override {
    throw ConnectionError(ConnectionError::Cause::dropped, "it hung up");
  }
  int run_on_terminal(const std::string& script) override { return run(script, {}); }
};

/// A real bash, whose output comes a byte at a time, so that every mark is split.
struct Trickling : Transport {
  int run(const std::string& script, const Streams& streams) override {
    const auto by_bytes = [](const Sink& sink) {
      return [&sink](std::string_view data) {
        for (const char& byte : data) sink({&byte, 1});
      };
    };
    Streams slow = streams;
    slow.out = by_bytes(streams.out);
    slow.err = by_bytes(streams.err);
    return bash->run(start_up + script, slow);
  }
  int run_on_terminal(const std::string& script) override { return run(script, {}); }

  TempDir home;
  TransportPtr bash = argv_transport({"env", "HOME=" + home.path().string()});
  std::string start_up;
};

struct OneShell {
  OneShell() { std::signal(SIGPIPE, SIG_IGN); }

  std::string pid() { return shell.capture("echo $$").out; }
  Output converse(const std::string& script, const std::string& input) {
    Output output;
    output.status = shell.converse(script, output.streams(input));
    return output;
  }

  Trickling node;
  StandingShell shell{node};
  Deadline deadline{1min, "the shell is out of step"};
};

}  // namespace

TEST_CASE("a standing shell's lost connection is not taken for a failed script") {
  CutOff node;
  StandingShell shell(node);
  CHECK_THROWS_AS(shell.capture("true"), ConnectionError);
}

TEST_CASE_METHOD(OneShell, "a script's output is its own, also where it looks like a mark") {
  const Output output = shell.capture("printf 'a<<b <'; printf '<' >&2; exit 3");
  CHECK(output.out == "a<<b <");
  CHECK(output.err == "<");
  CHECK(output.status == 3);
  CHECK(shell.capture("cat").out.empty());
}

TEST_CASE_METHOD(OneShell, "errors that a start-up file has redirected come as output") {
  node.start_up = "exec 2>&1; ";
  CHECK(shell.capture("echo a; echo b >&2").out == "a\nb\n");
  CHECK(converse("head -c 1 >&2", "c").out == "c");
}

TEST_CASE_METHOD(OneShell, "input that a script leaves unread is never run") {
  const std::string first = pid();
  CHECK(converse("read -r line; echo $line", "one\n9 <mark\ntouch ran\nhalf").out == "one\n");
  CHECK(pid() == first);
  CHECK(!fs::exists(node.home.path() / "ran"));
}

TEST_CASE_METHOD(OneShell, "a shell is not used again after a conversation has failed") {
  const std::string first = pid();
  CHECK(converse("exit 4", "input").status == 4);
  CHECK(!shell.is_idle());
  CHECK(pid() != first);
  CHECK(converse("kill -KILL $$", "input").status != 0);
  CHECK_THROWS_WITH(shell.capture("echo last words >&2; kill $$"), Catch::Contains("last words"));
}

TEST_CASE_METHOD(OneShell, "a conversation holds up no short script") {
  pid();  // Starts the shell.
  const Pipe input = make_pipe();
  Tasks tasks;
  Lines lines([&](std::string_view) { tasks.spawn([&] { write_all(input.write.get(), pid()); }); });
  const std::string script = "echo begun; read -r other; ((other > 0 && other != $$))";
  CHECK(shell.converse(script, {.input_fd = input.read.get(), .out = lines.sink()}) == 0);
}

TEST_CASE_METHOD(OneShell, "the watcher of a lease takes nothing of the next script") {
  const std::string first = pid();
  const ScriptCall steps{scripts::steps, {"node", "", "", "", ""}};
  for (int i = 0; i < 100; ++i) REQUIRE(converse(steps.text(), "\n").status == 0);
  CHECK(pid() == first);
}
