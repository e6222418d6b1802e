#include "plan/plan.hpp"

#include <catch2/catch.hpp>
#include <random>

#include "config/cluster_file.hpp"
#include "node/container.hpp"
#include "scale/decision.hpp"
#include "scale/head_file.hpp"

using namespace clusterhost;

namespace {

ClusterFile sound_file(const std::string& text) {
  ClusterFile file = parse_cluster_file(text, "c.yaml", bundled_rules, {"c"});
  REQUIRE(file.ok());
  return file;
}

/// Up to nine workers of sound, outdated and unknown types, in any state.
std::vector<ObservedNode> random_nodes(std::mt19937& random, const ClusterSpec& spec) {
  constexpr std::array states{State::running, State::running, State::running,    State::pending,
                              State::failed,  State::stopped, State::terminating};
  std::vector<ObservedNode> nodes;
  for (int i = random() % 10; i >= 0; --i) {
    const std::string type = i == 0 ? "head" : std::array{"a", "b", "gone"}[random() % 3];
    const bool is_current = type != "gone" && (i == 0 || random() % 4 > 0);
    nodes.push_back({{.id = std::to_string(i),
                      .state = i == 0 ? State::running : states[random() % states.size()],
                      .tags = {{tag::kind, i == 0 ? "head" : "worker"},
                               {tag::node_type, type},
                               {tag::launch_hash,
                                is_current ? launch_hash(spec.node_types.at(type)) : "v1-old"}}}});
  }
  return nodes;
}

scale::Unit cpu_worker(double free_cpus, std::optional<double> idle_seconds) {
  return {"cpu", false, false, {{{{"CPU", 4}}, {{"CPU", free_cpus}}}}, idle_seconds};
}

scale::Situation with_workers(std::vector<scale::Unit> units) {
  return {
      {{"cpu", {.hosts = {{{"CPU", 4}}}, .most = 20, .idle_timeout_s = 60}}}, std::move(units), 20};
}

}  // namespace

TEST_CASE("any plan ends within the limits, and names each node once") {
  const ClusterFile file = sound_file(R"(
provider: {type: rack}
max_workers: 4
head_node_type: head
available_node_types: {head: {}, a: {min_workers: 1, max_workers: 3}, b: {min_workers: 2}})");
  for (unsigned seed = 0; seed < 2000; ++seed) {
    CAPTURE(seed);
    std::mt19937 random(seed);
    const auto nodes = random_nodes(random, file.spec);
    Goal goal{file.spec, {.stop = seed % 2 == 0}};
    const Plan plan = make_plan(goal, nodes);
    const int a = plan.workers.at("a");
    const int b = plan.workers.at("b");
    REQUIRE((a >= 1 && a <= 3 && b >= 2 && a + b <= 4));
    std::set<NodeId> named;
    for (const Action& action : plan.actions) {
      REQUIRE((action.node.empty() || named.insert(action.node).second));
      REQUIRE_FALSE((action.head && action.removes()));
    }

    goal.knows_load = false;
    REQUIRE(std::ranges::none_of(make_plan(goal, nodes).actions, &Action::removes));
  }
}

TEST_CASE("the head reads from its copy what the client read") {
  const ClusterFile file = sound_file(R"(
provider: {type: aws, region: eu-west-1, aws_credentials: {aws_secret_access_key: hush}}
file_mounts: {z: /tmp, "a\nb": /tmp}
setup_commands: ["echo \"\u2028 \\ $(x)\"\n\t#: é", 'no']
head_node: {InstanceType: t, Odd: [1.0e-9, "010", ~, {}]}
min_workers: 1)");
  const std::string text =
      scale::head_file(file.spec, file.resolved,
                       {.on_head = {"i-1", false, {{"A", "b"}}}, .mounts = file.spec.mounts});
  CHECK_THAT(text, !Catch::Contains("hush"));
  const ClusterFile copy = sound_file(text);
  CHECK(copy.spec.on_head->node == "i-1");
  CHECK(copy.spec.on_head->environment.at("A") == "b");
  CHECK(copy.spec.mounts.at(1).target == "a\nb");
  CHECK(copy.resolved["setup_commands"] == file.resolved["setup_commands"]);
  for (const auto& [name, type] : file.spec.node_types) {
    CHECK(launch_hash(copy.spec.node_types.at(name)) == launch_hash(type));
    CHECK(copy.spec.node_types.at(name).node_config == type.node_config);
    CHECK(copy.spec.node_types.at(name).min_workers == type.min_workers);
  }
}

TEST_CASE("an idle worker is stopped for later, and a broken one is not") {
  const ClusterFile file = sound_file(R"(
provider: {type: rack}
max_workers: 1
head_node_type: a
available_node_types: {a: {max_workers: 1}})");
  const auto node = [](const char* kind) {
    return ObservedNode{
        {.id = kind, .state = State::running, .tags = {{tag::kind, kind}, {tag::node_type, "a"}}}};
  };
  for (const bool at_fault : {false, true}) {
    const Goal goal{.spec = file.spec,
                    .can = {.stop = true, .keep_stopped = true},
                    .unwanted = {{"worker ", {"why", at_fault}}},
                    .workers_only = true};
    CHECK(make_plan(goal, {node("head"), node("worker")}).actions.at(0).keeps_disk == !at_fault);
  }
}

TEST_CASE("a cluster's name cannot lead a container's mounts out of their directory") {
  const Recipe recipe{.container = Container{}};
  CHECK(host_path({.name = "plain"}, recipe, {"/data"}) == "/tmp/ray_tmp_mount/plain/data");
  for (const char* name : {"..", "../../etc"}) {
    CHECK(host_path({.name = name}, recipe, {"/data"}).starts_with("/tmp/ray_tmp_mount/"));
  }
}

TEST_CASE("an idle worker stays for waiting work and for requests") {
  const auto situation =
      with_workers({cpu_worker(4, 100), cpu_worker(4, 200), cpu_worker(4, 5), cpu_worker(0, {})});
  CHECK(decide(situation, {}).idle == std::vector<std::size_t>{1, 0});
  CHECK(decide(situation, {.demand = {{{{"CPU", 4}}, 2}}}).idle == std::vector<std::size_t>{1});
  CHECK(decide(situation, {.requested = {{{{"CPU", 1}}, 16}}}).idle.empty());
}

TEST_CASE("an idle worker that can take no work does not count towards the minimum") {
  auto situation = with_workers({cpu_worker(4, 100), cpu_worker(4, 200)});
  situation.offers.at(situation.units[0].type).least = 1;
  situation.units[1].hosts.clear();
  CHECK(decide(situation, {}).idle == std::vector<std::size_t>{1});
}

TEST_CASE("placement groups escape the throttle, and a spread is met whole or not at all") {
  const auto situation = with_workers({});
  const scale::Demands twelve{{{{"CPU", 4}}, 12}};
  CHECK(decide(situation, {.demand = twelve}).launches.at("cpu").count == 5);
  CHECK(decide(situation, {.grouped = twelve}).launches.at("cpu").count == 12);
  CHECK(decide(situation, {.spreads = {{{{{"CPU", 0.1}}, 7}}}}).launches.at("cpu").count == 7);
  CHECK(decide(situation, {.spreads = {{{{{"CPU", 0.1}}, 21}}}}).launches.empty());
}

TEST_CASE("no worker is removed to make room for one that is only wished for") {
  const ClusterFile file = sound_file(R"(
provider: {type: rack}
max_workers: 3
head_node_type: boss
available_node_types: {boss: {}, a: {max_workers: 3}, b: {max_workers: 3}})");
  std::vector<ObservedNode> nodes;
  for (const std::string type : {"boss", "a", "a"}) {
    nodes.push_back({{.id = std::to_string(nodes.size()),
                      .state = State::running,
                      .tags = {{tag::kind, type == "boss" ? "head" : "worker"},
                               {tag::node_type, type},
                               {tag::launch_hash, launch_hash(file.spec.node_types.at(type))}}}});
  }
  const auto workers = [&](const Goal::Count& b) {
    return make_plan({.spec = file.spec, .counts = {{"b", b}}}, nodes).workers;
  };
  using Counts = std::map<std::string, int>;
  CHECK(workers({.least = 2}) == Counts{{"a", 2}, {"b", 1}, {"boss", 0}});
  CHECK(workers({.least = 2, .most = 2}) == Counts{{"a", 1}, {"b", 2}, {"boss", 0}});
}
