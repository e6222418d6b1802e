#include "reconcile/gate.hpp"

#include <catch2/catch.hpp>
#include <clusterhost/wire.hpp>

#include "samples.hpp"

using namespace clusterhost;
using namespace clusterhost::samples;

namespace {

using Hold = HeadHold::State;
using Result = RemovalGate::Removal::Result;

struct Willing : Transport {
  int run(const std::string&, const Streams&) override {
    throw ConnectionError(ConnectionError::Cause::dropped, "it runs nothing");
  }
  int run_on_terminal(const std::string& script) override { return run(script, {}); }
};

/// A gate before a provider that notes what it is asked to remove.
struct Bench {
  std::vector<Node> nodes{head("h"), worker("w")};
  sdk::Capabilities can;
  RemovalGate::Authority authority{.owner = "ann", .is_standing = true};
  decltype(Goal::down) down;
  Hold hold = Hold::held;
  std::optional<Hold> hold_when_asked;
  bool refuses_key = false;
  bool can_replace = true;
  std::function<Json()> on_removal = [] { return Json::object(); };
  Strings calls;

  TempDir state;
  std::optional<Cluster> cluster;
  std::optional<Goal> goal;
  std::optional<RemovalGate> gate;

  /// Takes the nodes for those that the plan was made against.
  void open() {
    setenv("XDG_STATE_HOME", state.path().c_str(), 1);
    const auto provider = [this](const std::string& method, const Json& request) -> Json {
      if (method == "describe") return sdk::Description{can};
      if (method == "list") return {{"nodes", nodes}};
      if (method == "set_tags") return {{"failures", Json::object()}};
      calls.push_back(method + " " + join(request["ids"], " "));
      return {{"failures", on_removal()}};
    };
    const auto transport = [this](const Node&) {
      if (refuses_key) throw ConnectionError(ConnectionError::Cause::login, "no");
      return std::make_shared<Willing>();
    };
    const auto replacements = [this](const auto&) {
      if (!can_replace) throw ProviderError("no such size", {sdk::Code::invalid});
    };
    cluster.emplace(file(), Manifest{},
                    Cluster::Options{.provider = provider, .transport = transport});
    goal.emplace(Goal{.spec = file().spec, .can = can, .down = down});
    gate.emplace(*cluster, *goal, authority,
                 RemovalGate::Checks{.hold = [this] { return hold; },
                                     .replacements = replacements,
                                     .confirm = [this] { hold = hold_when_asked.value_or(hold); }});
    list();
  }

  void list() {
    cluster->list();
    gate->note_listing();
  }

  static Action action_for(const Node& node, Action::Verb verb = Action::Verb::terminate) {
    return {verb, is_head(node), type_of(node), node.id};
  }

  Result remove(const Node& node, Action::Verb verb = Action::Verb::terminate) {
    if (!gate) open();
    std::vector<RemovalGate::Removal> removals{{node, action_for(node, verb)}};
    gate->remove(removals);
    return removals.front().result;
  }
};

}  // namespace

TEST_CASE_METHOD(Bench, "consent: by default nothing is removed") {
  authority.is_standing = false;
  CHECK_THROWS_AS(remove(nodes[1]), Refused);
  gate->approve({action_for(nodes[1])});
  CHECK_THROWS_AS(remove(nodes[0]), Refused);
  CHECK(remove(nodes[1]) == Result::accepted);
  CHECK(calls == Strings{"terminate w"});
}

TEST_CASE_METHOD(Bench, "consent: leave to stop a node is no leave to terminate it") {
  authority = {.owner = "ann", .confirm = [](const auto&) { throw Error("declined"); }};
  open();
  Action stop = action_for(nodes[1]);
  stop.keeps_disk = true;
  gate->approve({stop});
  CHECK_THROWS_WITH(remove(nodes[1]), "declined");
  CHECK(calls.empty());
}

TEST_CASE_METHOD(Bench, "identity: a later life is left alone, and a node without a life is not") {
  open();
  nodes = {head("h"), worker("later"), worker("untagged")};
  nodes[1].tags[tag::life] = "second";
  nodes[2].tags.erase(tag::life);
  list();
  CHECK_THROWS_AS(remove(nodes[1]), Refused);
  CHECK(remove(nodes[2]) == Result::accepted);
  CHECK(calls == Strings{"terminate untagged"});
}

TEST_CASE_METHOD(Bench,
                 "identity: an order that was given for an earlier life does not carry over") {
  authority.life = GENERATE("earlier", "");
  CHECK_THROWS_AS(remove(nodes[1]), Refused);
  CHECK(calls.empty());
}

TEST_CASE_METHOD(Bench, "identity: a host that has been claimed again is another node") {
  open();
  const Node planned = nodes[1];
  nodes[1].tags[tag::token] = "again";
  list();
  CHECK_THROWS_AS(remove(planned), Refused);
  CHECK(calls.empty());
}

TEST_CASE_METHOD(Bench, "identity: a yes for a stopped cluster is none for a running one") {
  authority.is_standing = false;
  down = {{.purge = true}};
  nodes[0].state = nodes[1].state = State::stopped;
  open();
  gate->approve({});
  SECTION("it has been started") {
    nodes[0].state = GENERATE(State::pending, State::running);
    list();
    CHECK_THROWS_WITH(remove(nodes[1]), Catch::Contains("has been started"));
    CHECK(calls.empty());
  }
  SECTION("it has not") { CHECK(remove(nodes[1]) == Result::accepted); }
}

TEST_CASE_METHOD(Bench, "owner: only another's head that refuses our key stands in the way") {
  const bool is_stranger = GENERATE(false, true);
  refuses_key = GENERATE(false, true);
  authority.takes_over = GENERATE(false, true);
  if (is_stranger) authority.owner = "bob";
  if (is_stranger && refuses_key && !authority.takes_over) {
    CHECK_THROWS_WITH(remove(nodes[1]), Catch::Contains("belongs to ann"));
    CHECK(calls.empty());
  } else {
    CHECK(remove(nodes[1]) == Result::accepted);
  }
}

TEST_CASE_METHOD(Bench, "owner: where no head runs, another's nodes have to let us in") {
  authority.owner = "bob";
  nodes[0].state = GENERATE(State::stopped, State::failed, State::terminated);
  nodes[1].state = GENERATE(State::stopped, State::running);
  refuses_key = GENERATE(false, true);
  if (nodes[1].state == State::running && !refuses_key) {
    CHECK(remove(nodes[1]) == Result::accepted);
  } else {
    CHECK_THROWS_WITH(remove(nodes[1]), Catch::Contains("belongs to ann"));
  }
}

TEST_CASE_METHOD(Bench, "owner: a new head has to be shown to be ours, as the old one was") {
  REQUIRE(remove(nodes[1]) == Result::accepted);
  nodes = {head("new"), worker("w2")};
  nodes[0].state = State::pending;
  nodes[0].tags[tag::owner] = "bob";
  list();
  CHECK_THROWS_WITH(remove(nodes[0]), Catch::Contains("belongs to bob"));
  CHECK(calls == Strings{"terminate w"});
}

TEST_CASE_METHOD(Bench, "owner: a static head is ours if the file or our records name it") {
  can.reuses_machines = true;
  nodes = {head("elsewhere"), worker("w", State::failed)};
  SECTION("neither does") {
    nodes[0].outdated = "it is not in the file";
    CHECK_THROWS_WITH(remove(nodes[1]), Catch::Contains("belongs to ann"));
  }
  SECTION("an earlier file did") {
    open();
    gate->require_ours();
    nodes[0].outdated = "it is not in the file";
    list();
    CHECK(remove(nodes[1]) == Result::accepted);
  }
  SECTION("the file names it as a worker") {
    nodes[0].id = "swapped";
    nodes[0].outdated = "it has another role";
    CHECK(remove(nodes[1]) == Result::accepted);
  }
}

TEST_CASE_METHOD(Bench, "lock: it must be held while there is a head to hold it") {
  hold = Hold::none;
  CHECK(remove(nodes[1]) == Result::held_back);
  hold = Hold::lost;
  CHECK_THROWS_AS(remove(nodes[1]), Refused);
  CHECK(calls.empty());

  nodes[0].state = State::stopped;
  list();
  CHECK(remove(nodes[1]) == Result::accepted);
}

TEST_CASE_METHOD(Bench, "lock: an earlier answer of the head does not do for the provider's call") {
  hold_when_asked = Hold::lost;
  CHECK_THROWS_AS(remove(nodes[1]), Refused);
  CHECK(calls.empty());
}

TEST_CASE_METHOD(Bench, "lock: it is checked again before a retry") {
  on_removal = [this] {
    hold = Hold::lost;
    return Json{{"w", sdk::Failure{sdk::Code::throttled, "slow down", "", 1}}};
  };
  CHECK_THROWS_AS(remove(nodes[1]), Refused);
  CHECK(calls.size() == 1);
}

TEST_CASE_METHOD(Bench, "lock: our own call may end it, and still be repeated") {
  const State next = GENERATE(State::terminating, State::terminated);
  nodes = {head("h")};
  on_removal = [&] {
    if (std::exchange(hold, Hold::lost) == Hold::lost) return Json::object();
    nodes[0].state = next;
    return Json{{"h", sdk::Failure{sdk::Code::unavailable, "no answer", "", 1}}};
  };
  CHECK(remove(head("h")) == Result::accepted);
  CHECK(calls == Strings{"terminate h", "terminate h"});
}

TEST_CASE_METHOD(Bench, "lock: a head that is going is not asked about it") {
  nodes = {head("h")};
  on_removal = [&] {
    if (std::exchange(nodes[0].state, State::terminating) != State::running) return Json::object();
    hold_when_asked = Hold::lost;
    return Json{{"h", sdk::Failure{sdk::Code::unavailable, "no answer", "", 1}}};
  };
  CHECK(remove(head("h")) == Result::accepted);
  CHECK(hold == Hold::held);
}

TEST_CASE_METHOD(Bench, "lock: without it, the call is not repeated for a head that runs on") {
  nodes = {head("h")};
  on_removal = [&] {
    hold = Hold::lost;
    return Json{{"h", sdk::Failure{sdk::Code::unavailable, "no answer", "", 1}}};
  };
  CHECK_THROWS_AS(remove(head("h")), Refused);
  CHECK(calls.size() == 1);
}

TEST_CASE_METHOD(Bench,
                 "lock: a head that we stopped, and that runs again, is somebody else's doing") {
  can = keeps_stopped;
  REQUIRE(remove(nodes[0]) == Result::accepted);
  hold = Hold::lost;
  CHECK(remove(nodes[1]) == Result::held_back);
  for (const State state : {State::stopped, State::pending}) {
    nodes[0].state = state;
    list();
  }
  CHECK_THROWS_AS(remove(nodes[1]), Refused);
  CHECK(calls == Strings{"stop h"});
}

TEST_CASE_METHOD(Bench, "the head goes last if we hold it, and otherwise first") {
  hold = GENERATE(Hold::held, Hold::out_of_reach);
  open();
  std::vector<RemovalGate::Removal> all{{nodes[0], action_for(nodes[0])},
                                        {nodes[1], action_for(nodes[1])}};
  gate->remove(all);
  REQUIRE(calls.size() == 2);
  CHECK(calls.front() == (hold == Hold::held ? "terminate w" : "terminate h"));
}

TEST_CASE_METHOD(Bench,
                 "disk: a node that cannot be stopped yet is waited for, and not terminated") {
  can = keeps_stopped;
  nodes[1].state = State::pending;
  on_removal = [] { return Json{{"w", sdk::Failure{sdk::Code::invalid, "it is booting"}}}; };
  CHECK(remove(nodes[1]) == Result::put_off);
  CHECK(calls == Strings{"stop w"});
}

TEST_CASE_METHOD(Bench,
                 "replacement: a node stays if its successor cannot launch, unless it is dead") {
  can_replace = false;
  CHECK(remove(nodes[0], Action::Verb::replace) == Result::failed);
  nodes[1].state = State::failed;
  CHECK(remove(nodes[1], Action::Verb::replace) == Result::accepted);
  CHECK(calls == Strings{"terminate w"});
}

TEST_CASE_METHOD(Bench, "without the lock, a run takes back only what it launched") {
  hold = Hold::lost;
  open();
  std::vector<RemovalGate::Removal> all{{nodes[0], action_for(nodes[0])},
                                        {nodes[1], action_for(nodes[1]), true}};
  gate->withdraw(all, {instance_of(nodes[1])});
  CHECK(calls == Strings{"terminate w"});
}

TEST_CASE_METHOD(Bench, "a run does not take back a node that another client has made ready") {
  nodes = {worker("ours"), worker("theirs"), worker("blank")};
  for (Node& node : nodes) node.tags[tag::status] = status::uninitialized;
  open();
  std::vector<RemovalGate::Removal> all;
  for (const Node& node : nodes) all.push_back({node, action_for(node), true});
  nodes[0].tags[tag::status] = nodes[1].tags[tag::status] = status::up_to_date;
  sleep_for(1100ms);  // A listing of the last second is taken as current.
  gate->withdraw(all, {instance_of(nodes[0])});
  CHECK(calls == Strings{"terminate blank ours"});
  CHECK(all[1].result == Result::held_back);
}

TEST_CASE_METHOD(Bench, "consent: leave to stop a cluster is none to terminate a later node") {
  authority.is_standing = false;
  can.stop = true;
  nodes[1].spot = true;
  open();
  goal->down = {.stop = true, .resumable = true};
  gate->approve({});
  CHECK_THROWS_AS(remove(nodes[1]), Refused);
  CHECK(calls.empty());
  gate->approve({action_for(nodes[1])});
  CHECK(remove(nodes[1]) == Result::accepted);
  CHECK(calls == Strings{"terminate w"});
}
