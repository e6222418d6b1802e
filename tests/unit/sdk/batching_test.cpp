#include <algorithm>
#include <catch2/catch.hpp>
#include <clusterhost/batching.hpp>
#include <random>

namespace clusterhost::sdk {
namespace {

using Ids = std::set<NodeId>;
using Counts = std::map<std::string, int>;

const Tags everything{{tag::cluster, "c"}};

/// Reports `state`, and records what it is sent.
struct Recorder : BatchingProvider {
  explicit Recorder(std::vector<ManagedNode> nodes = {})
      : BatchingProvider(Context({.name = "c"}, nullptr)), state{.nodes = std::move(nodes)} {}

  Snapshot observe() override {
    ++reads;
    if (unreadable) throw Error(Code::unavailable, "no answer");
    return state;
  }
  void submit(const ScaleRequest& request, const Snapshot&) override {
    sent.push_back(request);
    if (loses_replies) throw Error(Code::unavailable, "no answer");
  }

  Launched add(const std::string& type, int count) {
    return launch({.node_type = type, .count = count});
  }
  Failures remove(const std::vector<NodeId>& ids) { return terminate(ids); }

  Snapshot state;
  int reads = 0;
  std::vector<ScaleRequest> sent;
  bool unreadable = false;
  bool loses_replies = false;
};

ManagedNode worker(NodeId id, std::string type, std::string replica = {},
                   State state = State::running) {
  return {
      .id = std::move(id), .type = std::move(type), .state = state, .replica = std::move(replica)};
}

const ManagedNode head{.id = "head", .type = "cpu", .head = true, .state = State::running};

template <class Work>
std::string code_of(const Work& work) {
  try {
    work();
  } catch (const Error& error) {
    return std::string(to_string(error.failure().code));
  }
  return "no error";
}

TEST_CASE("a replica goes whole, and takes no host of another replica or type") {
  Recorder provider({worker("a0", "a", "1"), worker("a1", "a", "1"), worker("a2", "a", "2"),
                     worker("b0", "b", "1"), worker("x", "p/q", "r"), worker("y", "p", "q/r")});
  provider.list(everything);
  provider.remove({"a1", "a0", "x"});
  provider.commit();
  REQUIRE(provider.sent.size() == 1);
  CHECK(provider.sent[0].to_delete == Ids{"a0", "a1", "x"});
  CHECK(provider.sent[0].workers == Counts{{"a", 1}, {"b", 1}, {"p", 1}, {"p/q", 0}});
}

TEST_CASE("a replica that is half gone still counts, and can be removed by any of its hosts") {
  Recorder provider({worker("a0", "a", "1", State::terminating), worker("a1", "a", "1")});
  provider.list(everything);
  provider.remove({"a0"});
  provider.commit();
  CHECK(provider.sent.at(0).to_delete == Ids{"a1"});
  CHECK(provider.sent.at(0).workers == Counts{{"a", 0}});
}

TEST_CASE("the head is neither launched nor terminated") {
  Recorder provider({head});
  provider.list(everything);
  CHECK(provider.remove({"head"}).at("head").code == Code::invalid);
  CHECK(code_of([&] {
          provider.launch({.node_type = "cpu", .tags = {{tag::kind, "head"}}});
        }) == "invalid");
  provider.commit();
  CHECK(provider.sent.empty());
}

TEST_CASE("the manager's own types bound what is asked of it") {
  Recorder provider({worker("a0", "a", "1"), worker("stray", "dropped")});
  provider.state.types = {{.name = "top", .head = true},
                          {.name = "a", .max_workers = 3, .group_size = 4},
                          {.name = "b", .max_workers = 1}};
  CHECK(provider.list(everything).at(0).group_size == 4);

  const Launched launched = provider.add("a", 5);
  CHECK(launched.accepted == 2);
  CHECK_THAT(launched.failures.at(0).message, Catch::Contains("at most 3"));
  CHECK(code_of([&] { provider.add("a", 1); }) == "invalid");
  CHECK(code_of([&] { provider.add("b", -1); }) == "invalid");
  CHECK(code_of([&] { provider.add("top", 1); }) == "invalid");
  CHECK(code_of([&] { provider.add("unknown", 1); }) == "invalid");
  CHECK(provider.remove({"stray"}).contains("stray"));
  CHECK(provider.node_types().size() == 3);

  provider.commit();
  CHECK(provider.sent.at(0).workers == Counts{{"a", 3}, {"b", 0}, {"dropped", 1}});
  CHECK(provider.sent.at(0).to_delete.empty());
}

TEST_CASE("commit succeeds only if the round's changes were sent, and sends them once") {
  Recorder provider;
  const auto commit = [&] { return code_of([&] { provider.commit(); }); };

  SECTION("the instance was made anew in mid-round") {
    CHECK(commit() == "unavailable");
    provider.add("a", 1);
    CHECK(commit() == "unavailable");
    CHECK(provider.sent.empty());
  }
  SECTION("the next read failed") {
    provider.list(everything);
    provider.add("a", 1);
    provider.unreadable = true;
    CHECK_THROWS_AS(provider.list(everything), Error);
    CHECK(commit() == "unavailable");
    CHECK(provider.sent.empty());
  }
  SECTION("the reply was lost") {
    provider.loses_replies = true;
    provider.list(everything);
    provider.add("a", 1);
    CHECK(commit() == "unavailable");
    CHECK(commit() == "unavailable");
    CHECK(provider.sent.size() == 1);
  }
  SECTION("the round is over") {
    provider.list(everything);
    provider.add("a", 1);
    provider.commit();
    CHECK(commit() == "no error");
    provider.add("a", 1);
    CHECK(commit() == "unavailable");
    CHECK(provider.sent.size() == 1);
  }
}

/// The model: a manager that thinks in replicas, where the helper is told only of hosts.
class Manager {
 public:
  struct Replica {
    std::string type;
    int number = 0;  ///< Within the type, so types share numbers.
    std::vector<NodeId> hosts;
    State state = State::pending;
  };
  inline static const Counts sizes{{"cpu", 1}, {"gpu", 1}, {"pair", 2}, {"slice", 4}};

  std::vector<Replica> replicas;

  std::vector<ManagedNode> nodes() const {
    std::vector<ManagedNode> nodes{head};
    for (const Replica& replica : replicas) {
      const std::string label = replica.hosts.size() > 1 ? std::to_string(replica.number) : "";
      for (const NodeId& id : replica.hosts) {
        nodes.push_back(worker(id, replica.type, label, replica.state));
      }
    }
    return nodes;
  }

  int count(const std::string& type) const {
    return std::ranges::count_if(replicas, [&](const Replica& replica) {
      return replica.type == type && replica.state != State::terminating;
    });
  }

  void apply(const ScaleRequest& request) {
    for (Replica& replica : replicas) {
      if (request.to_delete.contains(replica.hosts[0])) replica.state = State::terminating;
    }
    for (const auto& [type, wanted] : request.workers) {
      while (count(type) < wanted) {
        Replica& made = replicas.emplace_back(Replica{.type = type, .number = made_[type]++});
        for (int i = 0; i < sizes.at(type); ++i) {
          made.hosts.push_back(type + std::to_string(made.number) + "-" + std::to_string(i));
        }
      }
    }
  }

 private:
  Counts made_;
};

void check_listing(const std::vector<Node>& listed, const Manager& manager) {
  const auto tags = [](const std::string& kind, const std::string& type, State state) {
    const std::map<State, std::string> statuses{{State::running, "up-to-date"},
                                                {State::failed, "update-failed"},
                                                {State::pending, "waiting"},
                                                {State::terminating, "waiting"}};
    return Tags{{tag::cluster, "c"},
                {tag::name, "ray-c-" + kind},
                {tag::kind, kind},
                {tag::node_type, type},
                {tag::status, statuses.at(state)}};
  };
  std::map<NodeId, const Node*> nodes;
  for (const Node& node : listed) nodes[node.id] = &node;
  REQUIRE(listed.size() == manager.nodes().size());
  REQUIRE(nodes.at("head")->tags == tags("head", "cpu", State::running));

  std::set<std::string> groups;
  for (const Manager::Replica& replica : manager.replicas) {
    const std::string& group = nodes.at(replica.hosts[0])->group;
    REQUIRE((replica.hosts.size() == 1 ? group.empty() : groups.insert(group).second));
    for (const NodeId& id : replica.hosts) {
      const Node& node = *nodes.at(id);
      REQUIRE(node.tags == tags("worker", replica.type, replica.state));
      REQUIRE(node.state == replica.state);
      REQUIRE(node.group == group);
      REQUIRE(node.group_size == Manager::sizes.at(replica.type));
    }
  }
}

TEST_CASE("random rounds agree with a model of the manager") {
  const int seed = GENERATE(range(0, 12));
  std::mt19937 random(seed);
  const auto below = [&](std::size_t limit) { return static_cast<int>(random() % limit); };

  Manager manager;
  Recorder provider;
  std::size_t submissions = 0;
  int dropped = 0;
  for (int round = 1; round <= 150; ++round) {
    CAPTURE(seed, round);
    std::erase_if(manager.replicas, [&](const Manager::Replica& replica) {
      return below(replica.state == State::terminating ? 2 : 20) == 0;
    });
    for (Manager::Replica& replica : manager.replicas) {
      if (replica.state == State::pending && below(2) == 0) {
        replica.state = below(8) == 0 ? State::failed : State::running;
      }
    }
    const bool safe = below(4) != 0;
    provider.state = {.nodes = manager.nodes(), .safe_to_scale = safe};
    std::ranges::shuffle(provider.state.nodes, random);

    // A filter narrows the answer, never the books.
    if (below(4) == 0) {
      REQUIRE(provider.list({{tag::cluster, "c"}, {tag::kind, "head"}}).size() == 1);
    } else {
      check_listing(provider.list(everything), manager);
    }
    REQUIRE(provider.safe_to_scale() == safe);

    ScaleRequest expected;
    for (const auto& replica : manager.replicas) {
      expected.workers[replica.type] = manager.count(replica.type);
    }
    for (int steps = below(7); steps > 0; --steps) {
      const int action = below(10);
      if (action < 2) {
        const std::string type = std::next(Manager::sizes.begin(), below(4))->first;
        const int count = 1 + below(3);
        REQUIRE(provider.add(type, count).accepted == count);
        expected.workers[type] += count;
        expected.changed.insert(type);
      } else if (action < 4 || manager.replicas.empty()) {
        REQUIRE(provider.remove({"unknown", "head"}).size() == 1);
      } else {
        const Manager::Replica& replica = manager.replicas[below(manager.replicas.size())];
        const auto any_host = [&] { return replica.hosts[below(replica.hosts.size())]; };
        REQUIRE(provider.remove({any_host(), any_host()}).empty());
        if (replica.state != State::terminating && !expected.to_delete.contains(replica.hosts[0])) {
          expected.to_delete.insert(replica.hosts.begin(), replica.hosts.end());
          --expected.workers[replica.type];
          expected.changed.insert(replica.type);
        }
      }
    }
    REQUIRE(provider.sent.size() == submissions);

    if (expected.changed.empty()) {
      provider.commit();
    } else if (!safe || below(8) == 0) {
      if (!safe) REQUIRE(code_of([&] { provider.commit(); }) == "unavailable");
      ++dropped;
    } else {
      provider.commit();
      const ScaleRequest& request = provider.sent.at(submissions++);
      REQUIRE(request.workers == expected.workers);
      REQUIRE(request.changed == expected.changed);
      REQUIRE(request.to_delete == expected.to_delete);
      manager.apply(request);
      for (const auto& [type, wanted] : request.workers) REQUIRE(manager.count(type) == wanted);
    }
    REQUIRE(provider.sent.size() == submissions);
    REQUIRE(provider.reads == round);
  }
  // The seed reached both outcomes often enough to mean something.
  CHECK(submissions > 30);
  CHECK(dropped > 10);
}

}  // namespace
}  // namespace clusterhost::sdk
