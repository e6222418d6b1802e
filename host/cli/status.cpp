// Commands that only look.
#include <csignal>

#include "cli/cluster_access.hpp"
#include "cli/prices.hpp"
#include "config/type_names.hpp"
#include "fleet/schedule.hpp"
#include "node/checkup.hpp"
#include "node/steps.hpp"
#include "plan/alternatives.hpp"
#include "scale/control.hpp"
#include "scale/report.hpp"
#include "support/log.hpp"
#include "support/on_exit.hpp"

namespace clusterhost::cli {
namespace {

using sdk::AddressKind;

std::string describe_autoscaler(const Json& status, const Cluster& cluster) {
  if (status.is_null()) return "";
  if (status["alive"].is_null()) {
    return fmt::format("\nThe autoscaler cannot be asked: {}\n",
                       status["error"].get<std::string>());
  }
  if (status["hangs"] == true) return "\nThe autoscaler hangs; `up` replaces it.\n";
  if (status["alive"] == false) {
    return fmt::format(
        "\nThe autoscaler is not running; `{}` starts it.{}\n",
        scale::needs_autoscaler(cluster) ? "up" : "autoscale",
        cluster.spec().autoscaler.idle_down_minutes ? " Until then there is no autostop." : "");
  }
  if (status["report_age_s"].is_null()) return "\nThe autoscaler is starting.\n";
  return fmt::format("\nThe autoscaler is running, and reported {} s ago.\n{}",
                     status["report_age_s"].get<long>(), scale::describe_report(status));
}

std::string describe_head(const Cluster& cluster) {
  return cluster.head() ? "" : "\nThe cluster has no head; `up` launches one.\n";
}

/// A line for each node that is not its type's first choice.
std::string describe_origins(const Cluster& cluster) {
  std::string text;
  for (const Node& node : cluster.nodes()) {
    const std::string origin = describe_origin(cluster.spec(), node);
    if (!origin.empty()) text += fmt::format("The {} is {}.\n", label_of(node), origin);
  }
  return text.empty() ? text : "\n" + printable(text);
}

void add_checkup(Json& node, const Checkup& checkup) {
  constexpr std::array words{"unknown", "ok", "failing"};
  node["health"] = words.at(checkup.health.state);
  if (!node["reason"].is_null()) return;
  node["reason"] = or_null(checkup.failure.empty() ? checkup.health.reason : checkup.failure);
}

/// To the table, which has a row for each node after its heading.
void add_expiry(std::vector<Strings>& rows, const Cluster& cluster) {
  const std::vector<Node>& nodes = cluster.nodes();
  if (std::ranges::none_of(nodes, [](const Node& node) { return node.expires_at > 0; })) return;
  rows.front().push_back("EXPIRES");
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    const std::time_t end = nodes[i].expires_at;
    rows[i + 1].push_back(
        end > 0 ? fmt::format("{} (in {})", moment_text(end), span_text(end - time(nullptr)))
                : "-");
  }
}

int show_status(const Invocation& call) {
  const auto cluster = open_cluster(call);
  prefetch_prices(*cluster, cluster->list(), {});
  cluster->add_addresses(AddressKind::internal);
  if (cluster->address_kind(Node{}) == AddressKind::external)
    cluster->add_addresses(AddressKind::external);
  const Checkups checkups = check_up(*cluster, call.has("check"));
  Json document = status_json(*cluster);
  for (Json& node : document["nodes"]) add_checkup(node, checkups.at(node["id"]));
  document["autoscaler"] = scale::autoscaler_status(*cluster);
  const Prices prices(*cluster, cluster->nodes());
  add_prices(document, cluster->nodes(), prices);
  const auto show = call.has("check") ? print_verdict : print;
  if (call.has("json")) {
    print_json(document);
  } else if (cluster->nodes().empty()) {
    show(printable(fmt::format("The cluster {} has no nodes.\n", cluster->spec().name)));
  } else {
    std::vector<Strings> rows{
        {"NODE", "KIND", "TYPE", "STATE", "STATUS", "HEALTH", "INTERNAL IP", "EXTERNAL IP"}};
    for (Json node : document["nodes"]) {
      if (node["type"].is_string()) node["type"] = or_null(shown_type(node["type"]));
      rows.emplace_back();
      for (const char* field :
           {"id", "kind", "type", "state", "status", "health", "internal_ip", "external_ip"}) {
        rows.back().push_back(node[field].is_null() ? "-" : node[field].get<std::string>());
      }
    }
    const std::string total = add_price_columns(rows, *cluster, prices);
    add_expiry(rows, *cluster);
    if (is_off(cluster->head().value_or(Node{.state = State::running}))) {
      log::info("the cluster is stopped; `start` starts it, and `down --purge` removes it");
    }
    show(table(rows) + total + describe_origins(*cluster) + describe_head(*cluster) +
         printable(describe_autoscaler(document["autoscaler"], *cluster)));
    for (std::size_t i = 0; i < cluster->nodes().size(); ++i) {
      const Json& reason = document["nodes"][i]["reason"];
      if (const Node& node = cluster->nodes()[i]; is_queued(cluster->can(), node)) {
        log::info("{}: {}", label_of(node), describe_wait(node));
      } else if (!reason.is_null()) {
        log::info("{}: {}", label_of(node), reason.get<std::string>());
      }
    }
  }
  const std::string warning = expiry_warning(cluster->head().value_or(Node{}), time(nullptr));
  if (!warning.empty()) log::warning("{}", warning);
  Strings faults = call.has("check") ? shortfalls(*cluster, checkups) : Strings();
  if (const std::string why = why_listing_is_foreign(*cluster); !why.empty()) {
    call.has("check") ? faults.push_back(why) : log::warning("{}", why);
  }
  if (faults.empty()) return 0;
  throw Error("the cluster is not ready: " + join(faults, "; "),
              "`clusterhost plan` shows what `up` would do about it");
}

/// The address that the client would use, or else the internal one.
std::string address_for_client(Cluster& cluster, const NodeId& id) {
  const auto listed = [&] {
    return *std::find_if(cluster.nodes().begin(), cluster.nodes().end(),
                         [&](const Node& node) { return node.id == id; });
  };
  for (const auto kind : {cluster.address_kind(listed()), AddressKind::internal}) {
    if (Node node = listed(); address_of(node, kind).empty()) cluster.add_addresses(kind);
    if (Node node = listed(); !address_of(node, kind).empty()) return address_of(node, kind);
  }
  throw Error(id + " has no address yet", "wait until `clusterhost status` shows one");
}

int get_head_ip(const Invocation& call) {
  const auto cluster = open_cluster(call);
  cluster->list(Scope::head);
  const std::string address = address_for_client(*cluster, choose_nodes(call, *cluster).front().id);
  call.has("json") ? print_json({{"head_ip", address}}) : print(printable(address) + "\n");
  return 0;
}

int get_worker_ips(const Invocation& call) {
  const auto cluster = open_cluster(call);
  Strings addresses;
  for (const auto& node : cluster->list()) {
    if (!is_worker(node)) continue;
    if (node.state == State::running) addresses.push_back(address_for_client(*cluster, node.id));
    if (node.state == State::unreachable)
      log::warning("{} is unreachable: {}", label_of(node), node.reason);
  }
  if (call.has("json")) {
    print_json({{"worker_ips", addresses}});
  } else {
    for (const auto& address : addresses) print(printable(address) + "\n");
  }
  return 0;
}

void print_logs(const Invocation& call) {
  call.exclusive({"follow", "json"});
  const auto cluster = open_cluster(call);
  cluster->list();
  // A failure may be on any node, so all are shown unless one is chosen.
  Invocation choice = call;
  if (!call.has("node") && !call.has("node-ip")) choice.flags["all-nodes"];
  const auto nodes = choose_nodes(choice, *cluster);
  const bool follow = call.has("follow");
  const bool json = call.has("json");

  std::map<NodeId, std::string> texts;
  const auto show = [&] {
    Json entries = Json::array();
    for (const auto& node : nodes) {
      if (texts.contains(node.id)) entries.push_back({{"id", node.id}, {"log", texts[node.id]}});
    }
    if (json) print_json({{"nodes", entries}});
  };
  // Each log is printed as it comes, once those before it have ended.
  std::list<NodeId> turns;
  Signal turned;
  gather_from(nodes, show, [&](const Node& node) {
    const auto turn = turns.insert(turns.end(), node.id);
    const OnExit at_end([&] {
      turns.erase(turn);
      turned.notify();
    });
    const std::string prefix = nodes.size() > 1 && !json ? node.id + " | " : "";
    std::string text;
    Lines lines([&](std::string_view line) { text.append(prefix).append(line) += '\n'; });
    const auto pass_on = [&] {
      if (json) {
        // The log of an older release may be of any size.
        constexpr std::size_t most_kept = 16 << 20;
        if (text.size() > 2 * most_kept) text.erase(0, text.size() - most_kept);
        return;
      }
      turned.wait_until([&] { return follow || turn == turns.begin(); });
      print(printable(std::exchange(text, {})));
    };
    Output output;
    output.status = watch_interruptibly(
        *cluster->reach(node).host,
        read_log_script(*cluster, node, call.number("lines").value_or(0), follow),
        {.out =
             [&](std::string_view data) {
               lines.feed(data);
               pass_on();
             },
         .err = keep_tail(output.err, 4096)});
    lines.finish();
    pass_on();
    if (json && !text.empty()) texts[node.id] = printable(text);
    if (output.status != 0) throw Error("cannot read the log: " + output.complaint());
  });
}

int logs(const Invocation& call) {
  try {
    print_logs(call);
  } catch (const Cancelled&) {
    if (!call.has("follow") || interrupting_signal() != SIGINT)
      throw;  // That is how following ends.
  }
  return 0;
}

}  // namespace

Subcommands status_commands() {
  return {
      {.name = "status",
       .arguments = "CLUSTER",
       .summary = "Show the cluster's nodes, their health, and what its autoscaler sees",
       .details = "The status up-to-date means that a node has been set up and started. Its health "
                  "tells whether what was started still works.",
       .flags = Flags{{"check", 0, "",
                       "Exit with 1 unless the head and every minimum are ready and healthy"}} +
                file_flags(),
       .run = show_status},
      {.name = "get-head-ip",
       .aliases = {"get_head_ip"},
       .arguments = "CLUSTER",
       .summary = "Print the head's address",
       .flags = file_flags(),
       .run = get_head_ip},
      {.name = "get-worker-ips",
       .aliases = {"get_worker_ips"},
       .arguments = "CLUSTER",
       .summary = "Print the workers' addresses, one a line",
       .flags = file_flags(),
       .run = get_worker_ips},
      {.name = "logs",
       .arguments = "CLUSTER",
       .summary = "Show the output of the setup and start commands",
       .details = "Of all nodes, unless one is chosen. Each node keeps the end of its own log.",
       .flags = Flags{{"follow", 'f', "", "Keep printing as the logs grow"},
                      {"lines", 0, "N", "Only the last N lines"}} +
                node_flags(true) + file_flags(),
       .run = logs},
  };
}

}  // namespace clusterhost::cli
