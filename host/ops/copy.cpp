#include "ops/copy.hpp"

#include <algorithm>

#include "node/container.hpp"
#include "node/delivery.hpp"
#include "node/steps.hpp"
#include "ops/autoscaler_mounts.hpp"
#include "support/digest.hpp"
#include "support/log.hpp"
#include "support/on_exit.hpp"
#include "sync/selection.hpp"

namespace clusterhost::ops {
namespace {

std::size_t running_workers(const std::vector<Node>& nodes) {
  return std::ranges::count_if(
      nodes, [](const Node& node) { return !is_head(node) && node.state == State::running; });
}

class MountCopy {
 public:
  MountCopy(Cluster& cluster, const Copy& request)
      : cluster_(cluster), spec_(cluster.spec()), request_(request) {}

  std::vector<Node> run() {
    request_.list();
    lock();
    std::vector<Node> nodes = request_.choose();
    head_pending_ = std::ranges::any_of(
        nodes, [](const Node& node) { return is_head(node) && node.state == State::running; });
    // The autoscaler's copy counts as one more.
    const std::size_t workers = running_workers(nodes) + (head_pending_ && autoscaler_ ? 1 : 0);
    delivery_.emplace(cluster_, Delivery::Recipients{head_pending_, [workers] { return workers; }});
    std::vector<Node> in_turn = nodes;
    std::stable_partition(in_turn.begin(), in_turn.end(), is_head);  // The others may wait for it.
    std::exception_ptr failure;
    try {
      request_.on_each(in_turn, [this](const Node& node) { send(node); });
    } catch (...) {
      failure = std::current_exception();  // Even half a copy has changed the head's files.
    }
    try {
      if (autoscaler_) autoscaler_->announce();
    } catch (const Error&) {
      if (!failure) throw;
    }
    if (failure) std::rethrow_exception(failure);
    if (lock_ && !lock_->lost().empty()) {
      throw Error("lost the lock on the head: " + lock_->lost(), "run the command again");
    }
    return nodes;
  }

 private:
  /// Keeps `up` and the autoscaler from writing the same files and records.
  void lock() {
    const auto head = cluster_.head();
    const sdk::Capabilities& can = cluster_.can();
    if (!head || head->state != State::running || can.self_setup || can.desired_state) return;
    try {
      cluster_.reach(*head);
    } catch (const ConnectionError& error) {
      return log::debug("{}", error.what());  // The workers can still be served.
    }
    lock_.emplace(cluster_, *head,
                  HeadLock::Options{.purpose = "rsync-up", .patience = request_.lock_timeout});
    leave_journal(cluster_, *head);
    if (auto found = AutoscalerMounts::find(cluster_, *head)) autoscaler_.emplace(*found);
    request_.list();  // The lock's last holder may have added workers.
  }

  void send(const Node& node) {
    const OnExit release([&] {
      head_pending_ = head_pending_ && !is_head(node);
      head_done_.notify();
    });
    // A node without a record gets none: that would pass it off as set up by us.
    Boxed<NodeRecord> record;
    if (!cluster_.can().self_setup) record = probe_node(cluster_, node, Look::record_only).record;
    Digests changes;
    Digests copies = record ? record->mounts : Digests();
    for (const auto& mount : request_.mounts) {
      const std::string& digest = request_.digests.at(mount.target);
      const auto covers = [&](const Mount& other) {
        return may_overlap(other.target, mount.target);
      };
      const bool is_alone = std::ranges::count_if(request_.mounts, covers) == 1;
      if (!record || (is_alone && record->mounts[place_of(node, mount)] == digest)) continue;
      changes[place_of(node, mount)] = digest;
      record->mounts[place_of(node, mount)].clear();  // In case the copy is cut short.
    }
    if (!changes.empty()) run_steps(cluster_, node, &*record, {});

    for (const auto& mount : request_.mounts) {
      const auto sent = delivery_->send_mount(
          node, mount, request_.digests.at(mount.target),
          {.compares_contents = changes.contains(place_of(node, mount)),
           .deletes = request_.deletes,
           .has_copy = !record || !copies[place_of(node, mount)].empty(),
           .await_head = [this] { head_done_.wait_until([this] { return !head_pending_; }); }});
      if (record && record->mounts[place_of(node, mount)] != sent.digest)
        changes[place_of(node, mount)] = sent.digest;
    }
    if (is_head(node) && autoscaler_)
      autoscaler_->stage(*delivery_, request_.mounts, request_.digests);
    for (const auto& [place, digest] : changes) record->mounts[place] = digest;
    if (!changes.empty()) run_steps(cluster_, node, &*record, {});
  }

  std::string place_of(const Node& node, const Mount& mount) const {
    return host_path(spec_, recipe_of(spec_, node), mount);
  }

  Cluster& cluster_;
  const ClusterSpec& spec_;
  const Copy& request_;
  std::optional<HeadLock> lock_;
  std::optional<AutoscalerMounts> autoscaler_;
  bool head_pending_ = false;
  Signal head_done_;
  std::optional<Delivery> delivery_;
};

class PathCopy {
 public:
  PathCopy(Cluster& cluster, Transfer transfer, const std::string& title,
           const std::vector<Node>& nodes)
      : cluster_(cluster), transfer_(std::move(transfer)), relay_(cluster) {
    const SyncRules& rules = transfer_.rules;
    transfer_.ignore_rules = local_ignore_rules(transfer_);
    staged_ = {.title = title,
               .source = transfer_,
               .holder = "relay/copy-" + random_token(),
               .basis = plain_remote_path(transfer_.remote)};
    staged_.source.mirrors = false;
    staged_.part = sent_name(transfer_.local);
    load_.workers = running_workers(nodes);
    has_head_ = std::ranges::any_of(nodes, is_head);
    try {
      const Selection selection = select_files(transfer_.local, rules);
      warn_of_differences(selection, rules);
      load_.total = size_of(selection);
    } catch (const Error& error) {
      log::debug("{}", error.what());  // rsync names what it cannot read, and copies the rest.
    }
  }

  ~PathCopy() { relay_.discard(staged_); }

  void send(const Node& node) {
    Transfer transfer = transfer_;
    transfer.progress = transfer_meter(node, staged_.title);
    const auto& container = recipe_of(cluster_.spec(), node).container;
    const Load load = load_of(node);
    if (relay_may_pay(load) && relay_.suits(node, load) &&
        relay_.deliver(node, staged_, load, transfer, container)) {
      return;
    }
    upload(*workplace(cluster_, node), std::move(transfer));
  }

 private:
  Load with_moving(std::uintmax_t bytes) const {
    Load load = load_;
    load.moving = bytes;
    // The head's spare copy starts from its own, unless that is in a container.
    if (!has_head_ || cluster_.spec().head.container) {
      load.detour = load.total - (has_head_ ? std::min(bytes, load.total) : 0);
    }
    return load;
  }

  /// No list tells what a node has at such a path, so rsync is asked, while the distance is
  /// measured.
  Load load_of(const Node& node) {
    Load load = with_moving(0);
    if (!relay_may_pay(with_moving(load_.total))) return load;
    Tasks looks;
    looks.spawn([&] {
      if (!relay_.suits(node, with_moving(load_.total))) looks.cancel();
    });
    looks.spawn([&] {
      try {
        load = with_moving(bytes_to_upload(*workplace(cluster_, node), transfer_));
      } catch (const Error& error) {
        log::debug("{}", error.what());  // The copy itself will say so.
      }
    });
    looks.join();
    return load;
  }

  Cluster& cluster_;
  Transfer transfer_;
  HeadRelay relay_;
  HeadRelay::StagedCopy staged_;
  Load load_;
  bool has_head_ = false;
};

}  // namespace

std::vector<Node> copy_mounts(Cluster& cluster, const Copy& request) {
  return MountCopy(cluster, request).run();
}

void copy_path(Cluster& cluster, const Transfer& transfer, const std::string& title,
               const std::vector<Node>& nodes, const OnEach& on_each) {
  PathCopy copy(cluster, transfer, title, nodes);
  on_each(nodes, [&](const Node& node) { copy.send(node); });
}

}  // namespace clusterhost::ops
