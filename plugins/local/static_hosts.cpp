// Machines that the user has. Launching claims one, and terminating clears and releases it.
#include <algorithm>
#include <set>

#include "claims.hpp"
#include "hosts.hpp"
#include "processes.hpp"
#include "providers.hpp"

namespace clusterhost::local {
namespace {

using namespace sdk;

struct Surveyed {
  Host host;
  Report report;
  bool listed = true;  ///< Otherwise it is known only from another host's claim.
};

class StaticHosts final : public Provider {
 public:
  explicit StaticHosts(const Context& context)
      : context_(context),
        cluster_(context.cluster().name),
        list_(read_hosts(context.cluster().provider)) {}

  Description describe() override {
    return {{.validate = true,
             .preview = true,
             .connect = true,
             .authorize = true,
             .configure = true,
             .external_addresses = !list_.external_head.host.empty(),
             .reuses_machines = true},
            config_keys()};
  }

  std::vector<Problem> validate(const Json&) override { return list_.problems; }

  std::vector<Node> list(const Tags& filter) override {
    std::vector<Node> nodes;
    for (const auto& entry : survey()) {
      if (!is_ours(entry.report) && (entry.report.error.empty() || !entry.listed)) continue;
      if (Node node = to_node(entry); matches(node.tags, filter)) nodes.push_back(std::move(node));
    }
    return nodes;
  }

  std::vector<std::string> preview(std::span<const LaunchRequest> launches) override {
    std::vector<std::string> warnings;
    std::set<std::string> taken;
    survey(true);
    for (const auto& request : launches) {
      int count = 0;
      bool is_contested = false;
      for (const Surveyed* entry : candidates(request)) {
        const Report& report = entry->report;
        is_contested = is_contested || (report.claim && !is_ours(report));
        if (!is_free(report) || count == request.count || !taken.insert(entry->host.id).second)
          continue;
        ++count;
        if (report.ray_pid.empty()) continue;
        warnings.push_back(entry->host.id +
                           " already runs a Ray that clusterhost did not start (process " +
                           report.ray_pid + "); a `ray stop` in the start commands will end it");
      }
      if (count < request.count && is_contested) throw Error(shortage(request));
    }
    return warnings;
  }

  Launched launch(const LaunchRequest& request) override {
    survey();
    introduce_hosts();
    Launched launched;
    const auto collect = [&] {
      launched.nodes.clear();
      for (const auto& entry : survey_) {
        // The mark is made from the token, so it tells this request's hosts.
        if (is_ours(entry.report) &&
            entry.report.claim->mark == mark_for(cluster_, entry.host.id, request.token)) {
          launched.nodes.push_back(to_node(entry));
        }
      }
      return request.count - std::ssize(launched.nodes);
    };
    // Another cluster may take a host between the survey and the claim; then the next is tried.
    std::set<std::string> tried;
    while (const auto missing = std::max<std::ptrdiff_t>(collect(), 0)) {
      Scripts claims;
      for (const Surveyed* entry : candidates(request)) {
        const std::string& id = entry->host.id;
        if (std::ssize(claims) == missing || !is_free(entry->report) || !tried.insert(id).second)
          continue;
        claims[id] = claim_script(
            {cluster_, mark_for(cluster_, id, request.token), id, request.tags, peers()});
      }
      if (claims.empty()) break;
      run(claims);
    }
    if (launched.nodes.empty()) throw Error(shortage(request));
    return launched;
  }

  Failures set_tags(std::span<const TagChange> changes) override {
    if (survey_.empty()) survey();
    Scripts scripts;
    for (const auto& change : changes) {
      Json patch{{"tags", change.tags}};
      const Surveyed* entry = surveyed(change.id);
      if (entry && entry->report.claim && entry->report.claim->peers != peers())
        patch["peers"] = peers();
      scripts[change.id] = amend_script(cluster_, patch);
    }
    Failures failures = run(scripts);
    for (const auto& change : changes) {
      const Surveyed* entry = surveyed(change.id);
      if (!entry || !is_ours(entry->report)) {
        failures.emplace(change.id,
                         Failure{Code::not_found, "the cluster does not hold " + change.id});
      }
    }
    return failures;
  }

  Failures terminate(std::span<const NodeId> ids) override {
    if (survey_.empty()) survey();
    Scripts scripts;
    for (const auto& id : ids) scripts[id] = release_script(cluster_);
    return run(scripts);
  }

  std::map<NodeId, Access> connect(std::span<const Node> nodes) override {
    std::map<NodeId, Access> access;
    for (const auto& node : nodes) {
      access[node.id] = {.ssh = endpoint_of(node.id),
                         .prelude = mark_script(shell_quote(node.details.value("mark", "")))};
    }
    return access;
  }

  void authorize(const std::string& public_key) override {
    if (survey_.empty()) survey();
    if (!public_key.empty()) introduce_hosts();
    // Clusters of one name may share a home, so a line's comment also tells whose head it is. Any
    // of our hosts may have been the head before.
    std::set<std::string> comments;
    for (const auto& entry : survey_) comments.insert(key_comment(entry.host.id));
    const auto edit = [&](bool listed, const std::string& line, bool force) {
      Scripts scripts;
      for (const auto& entry : survey_) {
        const Report& report = entry.report;
        const bool is_foreign = report.claim && !is_ours(report);
        if (entry.listed != listed || !report.error.empty() || (is_foreign && !line.empty()))
          continue;
        std::vector<std::string> present;
        std::copy_if(
            report.cluster_keys.begin(), report.cluster_keys.end(), std::back_inserter(present),
            [&](const auto& key) { return comments.contains(key.substr(key.rfind(' ') + 1)); });
        if (force || present != std::vector(line.empty() ? 0 : 1, line)) {
          scripts[entry.host.id] = authorize_script({comments.begin(), comments.end()}, line);
        }
      }
      for (const auto& [id, failure] : run(scripts)) {
        context_.log(Level::warning,
                     "cannot update the cluster key on " + id + ": " + failure.message);
      }
      return !scripts.empty();
    };
    // A host that left the file may share its home with the others, which then need the key again.
    const bool withdrawn = edit(false, "", false);
    const std::string key = public_key.substr(0, public_key.find(' ', public_key.find(' ') + 1));
    edit(true, key.empty() ? "" : key + " " + key_comment(head_id()), withdrawn);
  }

  Configuration configure(const ConfigureRequest& request) override {
    return configure_machine(context_.cluster().provider, request);
  }
  std::vector<MachineType> offers(const std::string&) override { return {}; }

 private:
  using Scripts = std::map<NodeId, std::string>;

  bool is_ours(const Report& report) const {
    return report.claim && report.claim->cluster == cluster_;
  }
  static bool is_free(const Report& report) { return report.error.empty() && !report.claim; }
  const std::string& head_id() const { return list_.hosts.at(0).id; }

  std::string key_comment(const NodeId& head) const {
    return "clusterhost:" + stable_hash(cluster_ + '\n' + head);
  }

  SshEndpoint endpoint_of(const NodeId& id) const {
    // A client on one of the nodes is inside the network.
    const bool from_outside =
        !list_.external_head.host.empty() && !std::getenv("CLUSTERHOST_NODE_ID");
    SshEndpoint endpoint = parse_address(id);
    if (id == head_id() && from_outside) {
      endpoint.host = list_.external_head.host;
      if (list_.external_head.port != 0) endpoint.port = list_.external_head.port;
    }
    return endpoint;
  }

  Surveyed* surveyed(const NodeId& id) {
    const auto found = index_.find(id);
    return found == index_.end() ? nullptr : &survey_[found->second];
  }

  /// Runs scripts on hosts of the last survey, and keeps their reports. Other ids are not ours.
  Failures run(const Scripts& scripts) {
    std::vector<SshCommand> commands;
    for (const auto& [id, script] : scripts) {
      if (!surveyed(id)) continue;
      commands.push_back(
          {id, endpoint_of(id), id == head_id() ? SshEndpoint{} : endpoint_of(head_id()), script});
    }
    if (commands.empty()) return {};
    Failures failures;
    const auto results = context_.run_ssh(commands);
    for (std::size_t i = 0; i < commands.size(); ++i) {
      Report& report = surveyed(commands[i].id)->report = parse_report(results.at(i));
      if (report.error.empty()) continue;
      failures[commands[i].id] = {
          .code = Code::unavailable, .message = report.error, .max_tries = 1};
    }
    return failures;
  }

  const std::vector<Surveyed>& survey(bool look_for_ray = false) {
    if (!list_.problems.empty()) throw Error(Code::invalid, list_.problems.front().message);
    survey_.clear();
    index_.clear();
    Scripts scripts;
    const auto add = [&](const Host& host, bool listed) {
      if (!index_.emplace(host.id, survey_.size()).second) return;
      survey_.push_back({host, {}, listed});
      scripts[host.id] = report_script(look_for_ray);
    };
    for (const auto& host : list_.hosts) add(host, true);
    run(std::exchange(scripts, {}));

    std::set<std::string> peers;
    for (const auto& entry : survey_) {
      if (is_ours(entry.report))
        peers.insert(entry.report.claim->peers.begin(), entry.report.claim->peers.end());
    }
    for (const auto& id : peers) {
      if (const auto endpoint = parse_address(id); !endpoint.host.empty())
        add({id, endpoint}, false);
    }
    for (const auto& [id, failure] : run(scripts)) {
      if (!warned_.insert(id).second) continue;
      context_.log(Level::warning,
                   id + ", which was in the file, cannot be checked: " + failure.message);
    }
    drop_aliases();
    return survey_;
  }

  void drop_aliases() {
    std::map<std::string, std::string> names;
    for (auto& [host, report, listed] : survey_) {
      if (!report.error.empty()) continue;
      const auto [first, is_new] = names.emplace(report.machine, host.id);
      if (is_new) continue;
      if (listed && report.address == surveyed(first->second)->report.address) {
        throw Error(Code::invalid, first->second + " and " + host.id + " are the same machine",
                    "list it once");
      }
      // Hosts with one name and separate homes are told apart by their claims.
      if (!listed && report.claim && surveyed(first->second)->report.claim &&
          report.claim->mark == surveyed(first->second)->report.claim->mark) {
        report.claim.reset();
      }
    }
  }

  std::vector<std::string> peers() const {
    std::vector<std::string> ids;
    for (const auto& entry : survey_) {
      if (entry.listed || is_ours(entry.report)) ids.push_back(entry.host.id);
    }
    return ids;
  }

  /// A host that leaves the file is found through the others' claims, so they must name it before
  /// anything is left on it.
  void introduce_hosts() {
    const auto hosts = peers();
    Scripts scripts;
    for (const auto& entry : survey_) {
      if (!is_ours(entry.report)) continue;
      const auto& named = entry.report.claim->peers;
      std::set all(named.begin(), named.end());
      const std::size_t before = all.size();
      all.insert(hosts.begin(), hosts.end());
      if (all.size() > before) scripts[entry.host.id] = amend_script(cluster_, {{"peers", all}});
    }
    if (const Failures failures = run(scripts); failures.contains(head_id())) {
      throw Error(failures.at(head_id()));
    }
  }

  bool has_own_hosts(const std::string& type) const {
    return std::any_of(list_.hosts.begin(), list_.hosts.end(),
                       [&](const Host& host) { return host.node_type == type; });
  }

  /// A type with hosts of its own takes only those. Other types share the rest.
  bool suits(const Host& host, const Tags& tags) const {
    const bool head = matches(tags, {{tag::kind, "head"}});
    const std::string type = tags.contains(tag::node_type) ? tags.at(tag::node_type) : "";
    return head == host.head && (head || host.node_type == (has_own_hosts(type) ? type : ""));
  }

  std::vector<const Surveyed*> candidates(const LaunchRequest& request) const {
    std::vector<const Surveyed*> found;
    for (const auto& entry : survey_) {
      if (entry.listed && suits(entry.host, request.tags)) found.push_back(&entry);
    }
    return found;
  }

  Failure shortage(const LaunchRequest& request) const {
    Failure failure{.code = Code::capacity,
                    .message = "too few hosts are free for " + request.node_type,
                    .hint = "list more hosts, or lower min_workers",
                    .max_tries = 1};
    for (const Surveyed* entry : candidates(request)) {
      const Report& report = entry->report;
      if (!report.error.empty()) {
        failure.message += "\n" + entry->host.id + " is unreachable: " + report.error;
      } else if (report.claim && !is_ours(report)) {
        failure.message +=
            "\n" + entry->host.id + " is held by the cluster \"" + report.claim->cluster + "\"";
        failure.hint = "take that cluster down, or list other hosts";
      }
    }
    return failure;
  }

  Node to_node(const Surveyed& entry) const {
    const auto& [host, report, listed] = entry;
    // The other nodes may not know a name that the client does.
    const bool knows_better = !is_ip_address(host.endpoint.host) && !report.address.empty() &&
                              !report.address.starts_with("127.") && report.address != "::1";
    Node node{.id = host.id,
              .state = State::unreachable,
              .reason = report.error,
              .tags = {{tag::cluster, cluster_}, {tag::kind, host.head ? "head" : "worker"}},
              .internal_ip = knows_better ? report.address : host.endpoint.host,
              .external_ip = host.head ? list_.external_head.host : ""};
    if (!report.claim) return node;
    node.state = State::running;
    node.tags = report.claim->tags;
    node.details = {{"mark", report.claim->mark}};
    if (!listed) {
      node.outdated = host.id + " is no longer in the file";
    } else if (report.claim->id != host.id) {
      // What runs there knows the node by its old id.
      node.outdated = "the file now names " + report.claim->id + " as " + host.id;
    } else if (!suits(host, node.tags)) {
      node.outdated = "the file gives " + host.id + " another role or node type";
    }
    return node;
  }

  const Context& context_;
  std::string cluster_;
  HostList list_;
  std::vector<Surveyed> survey_;
  std::map<NodeId, std::size_t> index_;
  std::set<NodeId> warned_;
};

}  // namespace

std::unique_ptr<Provider> make_static_hosts(const Context& context) {
  return std::make_unique<StaticHosts>(context);
}

}  // namespace clusterhost::local
