#include <algorithm>
#include <clusterhost/wire.hpp>

#include "conformance/rules.hpp"
#include "plugin/section.hpp"

namespace clusterhost::conformance::rule {
namespace {

using sdk::Code;
using sdk::State;

/// Complains of the first of `wanted` that `listed` lacks.
std::string missing(const NodeIds& wanted, const Nodes& listed) {
  for (const auto& id : wanted) {
    if (!with_id(listed, id)) return id + " is not listed";
  }
  return "";
}

/// Complains of the first of `wanted` that `node` lacks.
std::string missing_tag(const sdk::Node& node, const sdk::Tags& wanted) {
  for (const auto& [key, value] : wanted) {
    const auto tag = node.tags.find(key);
    if (tag == node.tags.end()) return fmt::format("{} lacks the tag {}", node.id, key);
    if (tag->second != value) {
      return fmt::format("{} has {}=\"{}\", not \"{}\"", node.id, key, tag->second, value);
    }
  }
  return "";
}

/// Those of `tags` that the provider does not set itself.
sdk::Tags host_tags(const Trial& trial, sdk::Tags tags) {
  if (trial.can().self_setup) tags.erase(sdk::tag::status);
  if (trial.can().desired_state) {
    for (const char* key : {sdk::tag::token, check_tag}) tags.erase(key);
  }
  return tags;
}

/// Complains unless each of `wanted` is listed with its tags.
std::string differences(const Trial& trial, const Nodes& wanted, const Nodes& listed) {
  std::string amiss = missing(ids_of(wanted), listed);
  for (const auto& node : wanted) {
    if (amiss.empty()) amiss = missing_tag(*with_id(listed, node.id), host_tags(trial, node.tags));
  }
  return amiss;
}

/// Waits until all of `ids` are in `state`, and returns them in that order.
Nodes await_state(Trial& trial, const NodeIds& ids, State state) {
  Nodes nodes;
  trial.await([&]() -> std::string {
    const Nodes listed = trial.list();
    nodes.clear();
    for (const auto& id : ids) {
      const sdk::Node* node = with_id(listed, id);
      if (!node) return id + " is not listed";
      if (node->state != state) {
        const std::string amiss = fmt::format("{} is {}{}{}", id, to_string(node->state),
                                              node->reason.empty() ? "" : ": ", node->reason);
        expect(node->state != State::failed, "{}", amiss);
        return amiss;
      }
      nodes.push_back(*node);
    }
    return "";
  });
  return nodes;
}

void expect_untouched(Trial& trial) {
  trial.expect_now([&]() -> std::string {
    const Nodes listed = trial.list();
    for (const auto& id : ids_of(trial.running)) {
      const sdk::Node* node = with_id(listed, id);
      if (!node || node->state != State::running) return id + " is no longer running";
    }
    return "";
  });
}

/// Later rules cannot count on nodes that `deed` has harmed.
void expect_untouched_after(Trial& trial, const char* deed) {
  try {
    expect_untouched(trial);
  } catch (const Error& error) {
    trial.running.clear();
    throw Error(fmt::format("after {}, {}", deed, error.what()));
  }
}

/// Complains until a launch's nodes are listed, and names them if its reply did not.
std::string unlisted(Trial& trial, Launch& launch, const Nodes& listed) {
  if (trial.can().ids_at_launch) return missing(launch.ids, listed);
  const Nodes arrived = trial.arrivals(listed, launch.request);
  const auto units = units_of(arrived);
  const auto whole = std::ranges::count_if(units, [](const auto& unit) {
    return std::ssize(unit.second) >= unit.second.front().group_size;
  });
  if (whole < launch.accepted) {
    return fmt::format("{} of {} accepted are listed with their tags", whole, launch.accepted);
  }
  launch.ids = ids_of(arrived);
  return "";
}

void need_launches(const Trial& trial) {
  skip_unless(trial.launches.front().accepted > 0, "nothing was launched");
}

}  // namespace

void launch(Trial& trial) {
  const auto requests = trial.requests();
  for (std::size_t i = 0; i < requests.size(); ++i) {
    Launch& launch = trial.launches[i];
    launch.request = requests[i];
    const sdk::Launched reply = trial.launch(trial.provider(), launch.request);
    launch.accepted = reply.accepted;
    if (trial.can().ids_at_launch) {
      launch.ids = ids_of(reply.nodes);
      launch.accepted = static_cast<int>(units_of(reply.nodes).size());
    }
    const int count = launch.request.count;
    expect(launch.accepted <= count, "it made {} when asked for {}", launch.accepted, count);
    expect(launch.accepted == count || !reply.failures.empty(),
           "it made {} of {}, and gave no failure to say why", launch.accepted, count);
  }
}

void tags_at_launch(Trial& trial) {
  need_launches(trial);
  const auto complaint = [&] {
    const Nodes listed = trial.list();
    std::string amiss;
    for (Launch& launch : trial.launches) {
      if (amiss.empty()) amiss = unlisted(trial, launch, listed);
      for (const auto& id : launch.ids) {
        const sdk::Node* node = with_id(listed, id);
        const std::string lack =
            node ? missing_tag(*node, host_tags(trial, launch.request.tags)) : "";
        expect(lack.empty(), "when it was first listed, {}", lack);
      }
    }
    return amiss;
  };
  trial.can().ids_at_launch ? trial.expect_now(complaint) : trial.await(complaint);
}

void boot(Trial& trial) {
  NodeIds ids;
  for (const Launch& launch : trial.launches) {
    ids.insert(ids.end(), launch.ids.begin(), launch.ids.end());
  }
  skip_unless(!ids.empty(), "nothing was launched");
  trial.running = await_state(trial, ids, State::running);
  trial.booted = true;
}

void groups(Trial& trial) {
  const auto units = units_of(await_state(trial, ids_of(trial.nodes()), State::running));
  bool any_group = false;
  for (const auto& [name, hosts] : units) {
    std::set<int> indexes;
    for (const auto& host : hosts) {
      expect(host.group_size == std::ssize(hosts), "{} has {}, but a group_size of {}", name,
             counted(hosts.size(), "host"), host.group_size);
      expect(host.host_index >= 0 && host.host_index < host.group_size &&
                 indexes.insert(host.host_index).second,
             "the host_index of {} is repeated or out of range", host.id);
      for (const auto& [type, machine] : trial.machine_types) {
        expect(!sdk::matches(host.tags, {{sdk::tag::node_type, type}}) ||
                   machine.group_size == host.group_size,
               "machine_types gave {} a group_size of {}", type, machine.group_size);
      }
      any_group = any_group || !host.group.empty();
    }
  }
  skip_unless(any_group, "no node belongs to a group");
}

void prices(Trial& trial) {
  skip_unless_declared(trial.can().prices, "prices");
  std::vector<sdk::Product> products;
  const Nodes& launched = trial.nodes();
  for (const auto& node : trial.list()) {
    if (!with_id(launched, node.id)) continue;
    expect(!node.machine_type.empty(), "{} has no machine_type to be priced by", node.id);
    products.push_back({node.machine_type, node.billing});
    for (const auto& [type, machine] : trial.machine_types) {
      if (!sdk::matches(node.tags, {{sdk::tag::node_type, type}})) continue;
      expect(machine.name == node.machine_type && machine.billing.spot == node.billing.spot,
             "list and machine_types disagree on the machine or the market of {}", node.id);
    }
  }
  products.push_back({"clusterhost-check-no-such-type"});
  std::vector<sdk::Price> given;
  try {
    given = trial.open(trial.elsewhere(), {})->prices(products);
  } catch (const ProviderError& error) {
    throw Skipped{error.what()};  // As without the permission, which nobody needs to have.
  }
  expect(!given.back().per_hour, "a machine type that does not exist has a price");
  for (const auto& price : given) {
    expect(price.per_hour || !price.reason.empty(), "an unknown price has no reason");
  }
}

void find(Trial& trial) {
  skip_unless_declared(trial.can().find, "find");
  const Nodes& nodes = trial.nodes();
  trial.expect_now(
      [&] { return differences(trial, nodes, trial.provider().find(ids_of(nodes)).nodes); });
  sdk::Found found;
  for (Retries retries;;) {
    found = trial.provider().find({unknown_id});
    const sdk::Failure failure =
        found.failures.contains(unknown_id) ? found.failures[unknown_id] : sdk::Failure{};
    const auto delay = failure.code == Code::not_found ? std::nullopt : retries.after(failure);
    if (!delay) break;
    sleep_for(*delay);
  }
  expect(found.nodes.empty() && found.failures.contains(unknown_id) &&
             found.failures.at(unknown_id).code == Code::not_found,
         "an unknown id did not get not_found");
}

void filter(Trial& trial) {
  const Nodes& nodes = trial.nodes();
  const sdk::Tags terms[] = {{{sdk::tag::kind, "head"}},
                             {{sdk::tag::kind, "worker"}},
                             {{sdk::tag::kind, "work"}},
                             {{"clusterhost-absent", "1"}}};
  for (sdk::Tags wanted : terms) {
    wanted.merge(trial.filter());
    Nodes matching = nodes;
    std::erase_if(matching, [&](const auto& node) { return !sdk::matches(node.tags, wanted); });
    trial.expect_now([&] {
      const Nodes listed = trial.list(trial.provider(), wanted);
      for (const auto& node : listed) {
        const std::string lack = missing_tag(node, wanted);
        expect(lack.empty(), "it is listed, though {}", lack);
      }
      return missing(ids_of(matching), listed);
    });
  }
}

void similar_names(Trial& trial) {
  const Nodes& nodes = trial.nodes();
  const std::string& name = trial.subject().cluster.name;
  const auto changed = [&](auto change) {
    std::string other = name;
    std::ranges::transform(other, other.begin(), change);
    return other;
  };
  const std::string stem = name.substr(0, name.size() - 1);
  std::set<std::string> others{name + "0", stem, stem + "*",
                               changed([](unsigned char c) { return std::tolower(c); }),
                               changed([](char c) { return c == '_'   ? '-'
                                                           : c == '-' ? '_'
                                                                      : c; })};
  others.erase(name);
  others.erase("");
  for (const auto& other : others) {
    sdk::Cluster cluster = trial.elsewhere();
    cluster.name = other;
    try {
      const auto provider = trial.open(cluster, trial.subject().run_ssh);
      for (const auto& node : trial.list(*provider, {{sdk::tag::cluster, other}})) {
        expect(!with_id(nodes, node.id) || node.state == State::unreachable,
               "cluster \"{}\" sees {}, which belongs to \"{}\"", other, node.id, name);
      }
    } catch (const ProviderError& error) {
      // Refusing a name keeps the clusters apart too. A manager's role may cover just the one.
      const Code code = error.failure().code;
      if (code != Code::invalid && code != Code::not_found && !trial.subject().borrowed) throw;
    }
  }
}

void second_process(Trial& trial) {
  const Nodes& nodes = trial.nodes();
  const auto second = trial.open(trial.elsewhere(), trial.subject().run_ssh);
  trial.expect_now([&] { return differences(trial, nodes, trial.list(*second, trial.filter())); });
}

void discover(Trial& trial) {
  skip_unless_declared(trial.can().discover, "discover");
  const Nodes& nodes = trial.nodes();
  sdk::Cluster cluster = trial.elsewhere();
  const std::string name = std::exchange(cluster.name, "clusterhost-check-no-such-cluster");
  const auto stranger = trial.open(cluster, trial.subject().run_ssh);
  sdk::DiscoveredCluster found;
  trial.expect_now([&]() -> std::string {
    for (auto& each : stranger->discover().clusters) {
      if (!with_id(each.nodes, nodes.front().id)) continue;
      expect(each.name == name, "it calls the cluster \"{}\", not \"{}\"", each.name, name);
      found = std::move(each);
      return differences(trial, nodes, found.nodes);
    }
    return "it does not find the cluster " + name;
  });

  cluster.name = name;
  cluster.provider = changed_section(cluster.provider, found.provider);
  cluster.file["provider"] = cluster.provider;
  cluster.node_configs = found.node_configs;
  const auto heir = trial.open(cluster, trial.subject().run_ssh);
  trial.expect_now([&]() -> std::string {
    const std::string amiss = missing(ids_of(nodes), trial.list(*heir, trial.filter()));
    return amiss.empty() ? "" : "with the `provider` that discover gave, " + amiss;
  });
}

void launch_token(Trial& trial) {
  skip_unless_declared(trial.can().launch_tokens, "launch_tokens");
  skip_unless(!trial.can().desired_state, "a round's launches are never repeated");
  const NodeIds before = ids_of(trial.nodes());
  // A launch that fell short may rightly be completed by its repetition.
  const Launch& last = trial.launches.back();
  const Launch& first = last.accepted == last.request.count ? last : trial.launches.front();
  const auto second = trial.open(trial.elsewhere(), trial.subject().run_ssh);
  const NodeIds again = ids_of(trial.launch(*second, first.request).nodes);
  expect(!trial.can().ids_at_launch || again == first.ids, "it returned {}, and at first {}",
         join(again, ", "), join(first.ids, ", "));
  for (const auto& node : trial.list()) {
    expect(std::ranges::binary_search(before, node.id), "{} has appeared", node.id);
  }
}

void set_tags(Trial& trial) {
  skip_unless_declared(trial.can().writable_tags, "writable_tags");
  const Nodes hosts = trial.sample();
  Nodes wanted = trial.nodes();
  for (const sdk::Tags& tags : {sdk::Tags{{check_tag, "changed"}, {"clusterhost-check-2", "new"}},
                                sdk::Tags{{sdk::tag::status, "setting-up"}}}) {
    std::vector<sdk::TagChange> changes;
    for (auto& node : wanted) {
      if (!with_id(hosts, node.id)) continue;
      changes.push_back({node.id, tags});
      for (const auto& [key, value] : tags) node.tags[key] = value;
    }
    expect_none(trial.provider().set_tags(changes));
    expect_none(trial.provider().set_tags(changes));
  }
  trial.await_briefly([&] { return differences(trial, wanted, trial.list()); });
  trial.running = wanted;
}

void set_tags_unknown(Trial& trial) {
  skip_unless_declared(trial.can().writable_tags, "writable_tags");
  const sdk::NodeId known = trial.sample().front().id;
  const sdk::Tags tags{{"clusterhost-check-3", "batched"}};
  const std::vector<sdk::TagChange> changes{{unknown_id, tags}, {known, tags}};
  // Not through the typed call, which would wait for the unknown node to show up.
  trial.await_briefly([&]() -> std::string {
    auto failures = trial.call("set_tags", {{"changes", changes}}).get<sdk::Found>().failures;
    for (const auto& [id, failure] : failures) {
      if (failure.code == Code::throttled || failure.code == Code::unavailable) {
        return failure.message;
      }
    }
    const auto unknown = failures.extract(unknown_id);
    expect(unknown && unknown.mapped().code == Code::not_found, "the unknown id got no not_found");
    expect_none(failures);
    return "";
  });
  trial.await_briefly(
      [&] { return differences(trial, {{.id = known, .tags = tags}}, trial.list()); });
}

void self_setup(Trial& trial) {
  skip_unless_declared(trial.can().self_setup, "self_setup");
  const NodeIds ids = ids_of(trial.nodes());
  trial.await([&] {
    const Nodes listed = trial.list();
    std::string amiss = missing(ids, listed);
    for (const auto& id : ids) {
      if (amiss.empty())
        amiss = missing_tag(*with_id(listed, id), {{sdk::tag::status, "up-to-date"}});
    }
    return amiss;
  });
}

void cancellation(Trial& trial) {
  const NodeIds ids = ids_of(trial.nodes());
  PluginProcess& process = trial.provider().process();
  // A busy computer can miss the second by chance, but not again and again.
  for (int tries = 1;; ++tries) {
    trial.list();  // Starts the plugin, so that it is not `open` that is cancelled.
    try {
      const Deadline at_once(1ms, "cancelled");
      process.call("list", {{"filter", trial.filter()}});
      return;
    } catch (const Error&) {
      if (!process.ignored_cancellation()) break;
      expect(tries < 3, "a second after it was cancelled, list had not returned");
    }
  }
  trial.expect_now([&] { return missing(ids, trial.list()); });
}

void rounds(Trial& trial) {
  skip_unless_declared(trial.can().desired_state, "desired_state");
  const NodeIds ids = ids_of(trial.sample());
  trial.round([&](const Nodes&) { expect_none(trial.provider().terminate(ids, Trial::permit())); },
              false);
  trial.round([](const Nodes&) {});
  // A manager that was told to delete them is busy until it has.
  trial.round([](const Nodes&) {}, false);
  expect_untouched_after(trial, "a terminate that was never committed");
}

void stop(Trial& trial) {
  skip_unless_declared(trial.can().stop, "stop");
  Nodes hosts = trial.sample();
  if (hosts.front().spot) hosts = units_of(trial.nodes()).begin()->second;
  skip_unless(!hosts.front().spot, "spot nodes cannot be stopped");
  const NodeIds ids = ids_of(hosts);
  // If this rule breaks, the later ones cannot count on these nodes.
  const Nodes all = trial.running;
  std::erase_if(trial.running, [&](const sdk::Node& node) { return with_id(hosts, node.id); });

  for (const State state : {State::stopped, State::running}) {
    const auto request = [&] {
      expect_none(state == State::stopped ? trial.provider().stop(ids, Trial::permit())
                                          : trial.provider().start(ids));
    };
    request();
    const std::string amiss = differences(trial, hosts, await_state(trial, ids, state));
    expect(amiss.empty(), "once it is {}, {}", to_string(state), amiss);
    request();
    expect_untouched(trial);
  }
  trial.running = all;
}

void terminate_unknown(Trial& trial) {
  trial.nodes();
  expect_none(trial.terminate({unknown_id}));
  expect_untouched(trial);
}

// To another cluster the trial's nodes are the bystanders, so this needs no further machine.
void bystanders(Trial& trial) {
  trial.nodes();
  skip_unless(!trial.can().desired_state, "a manager has no other cluster to try");
  sdk::Cluster cluster = trial.elsewhere();
  cluster.name += "0";
  std::string refusal;
  try {
    const auto neighbour = trial.open(cluster, trial.subject().run_ssh);
    trial.list(*neighbour, {{sdk::tag::cluster, cluster.name}});
    neighbour->terminate({unknown_id}, Trial::permit());
  } catch (const ProviderError& error) {
    refusal = error.what();  // The call may have done harm before it failed.
  }
  expect_untouched_after(trial, "a terminate in another cluster");
  if (!refusal.empty()) throw Skipped{refusal};
}

void terminate(Trial& trial) {
  const Nodes hosts = trial.sample();
  std::erase_if(trial.running, [&](const sdk::Node& node) { return with_id(hosts, node.id); });
  expect_none(trial.terminate(ids_of(hosts)));
  trial.await_gone(ids_of(hosts));
  trial.terminated = ids_of(hosts);
  expect_untouched(trial);
}

void terminate_again(Trial& trial) {
  skip_unless(!trial.terminated.empty(), "no node was terminated");
  expect_none(trial.terminate(trial.terminated));
  expect_untouched(trial);
}

void cleanup(Trial& trial) {
  skip_unless_declared(trial.can().cleanup, "cleanup");
  skip_unless(!trial.subject().borrowed, "the cluster is only borrowed");
  trial.need_start();
  trial.remove_nodes();
  for (const bool purge : {false, true, true}) trial.provider().cleanup({.purge = purge});
}

}  // namespace clusterhost::conformance::rule
