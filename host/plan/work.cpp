#include "plan/work.hpp"

#include <algorithm>

#include "config/defaults.hpp"
#include "config/variables.hpp"
#include "node/container.hpp"
#include "node/guests.hpp"
#include "plan/difference.hpp"
#include "plan/variables.hpp"
#include "support/digest.hpp"

namespace clusterhost {
namespace {

// Ray's workers do not outlive a restart of their head. Of other software we assume that they do.
std::string head_identity(const Recipe& recipe, const Node& head, const std::string& run) {
  return join({instance_of(head), head.internal_ip, starts_ray(recipe) ? run : ""}, " ");
}

std::string quoted(const std::string& command) { return "`" + abbreviate(command, 120) + "`"; }

class WorkPlanner {
 public:
  WorkPlanner(const Goal& goal, const ObservedNode& observed, const HeadState& head)
      : goal_(goal),
        node_(observed.node),
        probe_(*observed.probe),
        head_(head),
        recipe_(recipe_to_follow(goal, observed)),
        is_updated_(observed.updated),
        force_setup_(goal.force_setup && !observed.updated),
        renews_buckets_(goal.mounts_only && !observed.updated),
        force_start_(goal.restart_only && !observed.updated) {}

  Work plan() {
    work_.record = probe_.record ? *probe_.record : first_record();
    if (!goal_.spec.why_saved_copy.empty()) return plan_repeat();
    plan_guests();
    plan_mounts();
    plan_bucket_mounts();
    plan_setup();
    plan_start();
    plan_book_keeping();
    if (!probe_.record) {
      work_.reasons = {work_.record.adopting ? "adopting it from Ray's launcher; Ray keeps running"
                                             : "it has not been set up"};
    }
    return std::move(work_);
  }

  Work plan_mounts_alone() {
    if (!probe_.record) return {};
    work_.record = *probe_.record;
    plan_mounts();
    plan_bucket_mounts();
    return std::move(work_);
  }

 private:
  NodeRecord first_record() const {
    NodeRecord record{.instance = instance_of(node_)};
    if (has_launch_hash(node_) || !is_ready(node_) || !probe_.ray_runs) return record;
    // Ray's launcher has started it, and it may hold running work.
    record.adopting = true;
    record.run = adopted_run;
    for (const auto& command : recipe_.start) record.start.push_back(command.text);
    record.start_count = record.start.size();
    record.boot = probe_.boot;
    record.head = is_head(node_) ? "" : head_.adopted_identity;
    record.resources = written_resources(goal_.spec, node_);
    if (probe_.container_runs) record.container = describe_container(goal_.spec, recipe_);
    return record;
  }

  void because(std::string reason) { work_.reasons.push_back(std::move(reason)); }

  /// Without the file, all that can be done is to start again what the node last ran.
  Work plan_repeat() {
    plan_variables();
    if (!recipe_.start.empty() && !why_not_running().empty()) {
      because(why_not_running());
      work_.start = 0;
    } else if (goal_.can.writable_tags && !is_ready(node_)) {
      because("it has not been marked as ready");
    }
    return std::move(work_);
  }

  void plan_guests() {
    work_.guest_keys = guests_differ(goal_.spec, node_, probe_);
    if (work_.guest_keys) because("auth.authorized_keys changed");
  }

  void plan_mounts() {
    const auto place_of = [&](const Mount& mount) { return host_path(goal_.spec, recipe_, mount); };
    Digests& copies = work_.record.mounts;
    // Where a mount that has left the file, or an earlier one that is sent, may cover other files.
    Strings covered;
    std::erase_if(copies, [&](const auto& copy) {
      const bool has_left = !std::ranges::count(goal_.spec.mounts, copy.first, place_of);
      if (has_left) covered.push_back(copy.first);
      return has_left;
    });
    // The head's autoscaler must not undo, or spread, what `rsync-up` sent to some of the nodes.
    const bool keeps_copies =
        goal_.spec.on_head && goal_.no_restart && !goal_.spec.sync_continuously && is_ready(node_);
    for (const auto& mount : goal_.spec.mounts) {
      if (goal_.resume && !goal_.digests.contains(mount.target)) continue;
      const std::string place = place_of(mount);
      // An empty digest is a copy that was cut short.
      const auto is_stale = [&](const std::string& copy) {
        if (keeps_copies) return copy.empty();
        // A source that keeps changing must not keep this run from ending.
        const std::string& digest = goal_.digests.at(mount.target);
        return copy != digest && !(is_updated_ && copy == unsure(digest));
      };
      const auto covers = [&](const std::string& other) { return may_overlap(other, place); };
      const char* change = !copies.contains(place)                        ? "is not there yet"
                           : is_stale(copies[place])                      ? "changed"
                           : probe_.missing_mounts.contains(mount.target) ? "is missing"
                           : std::ranges::any_of(covered, covers) ? "overlaps one that changed"
                                                                  : nullptr;
      if (change) because(fmt::format("file_mounts {} {}", mount.target, change));
      if (!change && !force_setup_) continue;
      work_.mounts.push_back(&mount);
      covered.push_back(place);
    }
    if (goal_.mounts_only || is_head(node_) || goal_.spec.cluster_synced_files.empty()) return;
    work_.synced_files = head_.runs_commands || head_.synced_files != work_.record.synced_files;
    if (work_.synced_files) {
      because(head_.runs_commands ? "cluster_synced_files may change on the head"
                                  : "cluster_synced_files changed on the head");
    }
  }

  void plan_bucket_mounts() {
    const auto before = std::exchange(work_.record.bucket_mounts, {});
    for (const auto& mount : goal_.spec.bucket_mounts) {
      const std::string place = host_path(goal_.spec, recipe_, {mount.target});
      const char* change = !before.contains(place)                        ? "is not there yet"
                           : before.at(place) != mount.url                ? "has another URL"
                           : probe_.missing_mounts.contains(mount.target) ? "is missing"
                           : renews_buckets_ ? "may have changed in its bucket"
                                             : nullptr;
      if (change) because(fmt::format("file_mounts {} {}", mount.target, change));
      if (change || force_setup_) {
        work_.bucket_mounts.push_back(&mount);
      } else {
        work_.record.bucket_mounts[place] = mount.url;
      }
    }
  }

  /// True if a value has changed, which any command may have used.
  bool plan_variables() {
    const auto wanted = is_head(node_) ? wanted_variables(goal_, probe_) : head_.variables;
    if (!wanted) return false;
    if (is_head(node_)) require_values(*wanted);
    const auto change = variable_change(probe_.variables, *wanted);
    if (change) because(change->reason);
    if (!change && work_.record.variables_due) because("its variables have not been stored");
    const bool is_new_place = !probe_.record || work_.container;
    if (change || work_.record.variables_due || (is_new_place && !wanted->empty())) {
      work_.variables = wanted;
    }
    return change && change->needs_setup;
  }

  /// The first command that differs from what has finished.
  std::optional<std::size_t> first_change(const Strings& done, const Commands& wanted) {
    std::size_t i = 0;
    while (i < done.size() && i < wanted.size() && done[i] == wanted[i].text) ++i;
    if (i == done.size() && i == wanted.size()) return std::nullopt;
    if (i == wanted.size()) {
      because(fmt::format("the command {} was removed", quoted(done[i])));
    } else if (i == done.size()) {
      because(fmt::format("{} {} {}", wanted[i].key, quoted(wanted[i].text),
                          is_ready(node_) ? "is new" : "has not finished"));
    } else {
      because(fmt::format("{} changed from {} to {}", wanted[i].key, quoted(done[i]),
                          quoted(wanted[i].text)));
    }
    return i;
  }

  void plan_setup() {
    work_.record.setup = config::with_todays_defaults(work_.record.setup, recipe_.setup,
                                                      goal_.spec.former_setup_commands);
    const NodeRecord& record = work_.record;
    const Json container = describe_container(goal_.spec, recipe_);
    if (container != record.container) {
      work_.container = !(goal_.no_restart && probe_.container_runs);
      if (work_.container) {
        because(describe_difference("docker", record.container, container) +
                ", which restarts the container");
      }
    } else if (recipe_.container && !probe_.container_runs) {
      work_.container = true;
      because("its container is not running");
    }
    const bool has_new_values = plan_variables();
    if (goal_.restart_only && probe_.record && !work_.container) return;

    if (force_setup_) because("--force-setup");
    work_.initialization = force_setup_ || has_new_values
                               ? 0
                               : first_change(record.initialization, recipe_.initialization);
    work_.setup =
        work_.initialization || work_.container ? 0 : first_change(record.setup, recipe_.setup);
    if (work_.container && !is_head(node_) && !goal_.spec.cluster_synced_files.empty()) {
      work_.synced_files = true;
    }
  }

  /// Why whatever the start commands started is no longer of use, if so.
  std::string why_not_running() const {
    const NodeRecord& record = work_.record;
    if (std::string why = why_unstarted(record, probe_.boot); !why.empty()) return why;
    if (is_head(node_)) return "";
    if (head_.restarts) return "it must rejoin the head, which starts anew";
    const bool left_behind = !head_.identity.empty() && record.head != head_.identity;
    return left_behind ? "it must rejoin the head, which has started anew" : "";
  }

  /// Whether the start commands are to run because the node's service is dead.
  bool must_revive() const {
    if (probe_.health.state != Health::failing) return false;
    // A worker's service may depend on the head's.
    if (!is_head(node_) && head_.stays_dead) return false;
    if (!goal_.no_restart || tag_of(node_, tag::status) == status::update_failed) return true;
    // The autoscaler restarts nothing that works. It replaces a worker that Ray has lost, but the
    // user's own check is not reason enough to give up a machine.
    return !recipe_.health.empty() && goal_.serving.contains(instance_of(node_));
  }

  void plan_start() {
    const NodeRecord& record = work_.record;
    if (recipe_.start.empty()) return;
    const auto restart = [&](const std::string& reason) {
      if (!reason.empty()) because(reason);
      work_.start = 0;
    };
    const bool unfinished = record.start.size() < record.start_count;

    if (const auto reason = why_not_running(); !reason.empty()) {
      return restart(work_.setup && record.run.empty() ? "" : reason);
    }
    if (work_.container) return restart("");
    if (!unfinished && must_revive()) restart("its service is dead: " + probe_.health.reason);
    if (goal_.no_restart && !unfinished) return;
    if (force_start_) return restart("--restart-only");
    if (work_.setup && (!record.adopting || force_setup_)) return restart("");
    if (record.restart_due) return restart("it has not been restarted since its setup changed");
    if (const Json now = written_resources(goal_.spec, node_); now != record.resources) {
      return restart(describe_difference(type_of(node_), record.resources, now));
    }
    if (const auto change = first_change(record.start, recipe_.start)) {
      // Half a `ray start` needs the `ray stop` before it.
      const bool resumes = unfinished && *change == record.start.size() && !starts_ray(recipe_);
      work_.start = resumes ? *change : 0;
    }
  }

  void plan_book_keeping() {
    if (is_head(node_) && goal_.can.prepare && work_.reasons.empty() &&
        work_.record.prepared != preparation_hash(goal_.spec)) {
      because("the provider section or a node_config changed");
    }
    if (work_.reasons.empty() && goal_.can.writable_tags &&
        (!is_ready(node_) || !has_launch_hash(node_))) {
      because("it has not been marked as ready");
    }
  }

  const Goal& goal_;
  const Node& node_;
  const Probe& probe_;
  const HeadState& head_;
  const Recipe recipe_;
  bool is_updated_;
  bool force_setup_;
  bool renews_buckets_;
  bool force_start_;
  Work work_;
};

}  // namespace

Work plan_work(const Goal& goal, const ObservedNode& observed, const HeadState& head) {
  WorkPlanner planner(goal, observed, head);
  return goal.mounts_only ? planner.plan_mounts_alone() : planner.plan();
}

std::string why_unstarted(const NodeRecord& record, const std::string& boot) {
  if (record.run.empty()) return "its start commands have not run";
  return record.boot != boot ? "it rebooted" : "";
}

Recipe recipe_to_follow(const Goal& goal, const ObservedNode& observed) {
  if (goal.spec.why_saved_copy.empty()) return recipe_of(goal.spec, observed.node);
  Recipe recipe;
  if (!observed.probe || !observed.probe->record) return recipe;
  for (const auto& text : observed.probe->record->start) {
    recipe.start.push_back({text, fmt::format("start command {}", recipe.start.size() + 1)});
  }
  return recipe;
}

HeadState head_state(const Goal& goal, const ObservedNode& head, const Work& work) {
  const Recipe recipe = recipe_to_follow(goal, head);
  return {.identity = head_identity(recipe, head.node, work.record.run),
          .restarts = work.start && starts_ray(recipe),
          .synced_files = head.probe->synced_files,
          .runs_commands = work.runs_commands(),
          .adopted_identity = head_identity(recipe, head.node, adopted_run),
          .stays_dead = head.probe->health.state == Health::failing && !work.start,
          .ray_access = head.probe->ray_access,
          .variables = work.variables       ? work.variables
                       : head.probe->record ? head.probe->variables
                                            : Variables()};
}

Json written_resources(const ClusterSpec& spec, const Node& node) {
  const NodeType& type = spec.node_types.at(type_of(node));
  return {{"resources", type.resources}, {"labels", type.labels}};
}

std::string preparation_hash(const ClusterSpec& spec) {
  Json inputs{spec.provider};
  for (const auto& [name, type] : spec.node_types) {
    inputs.push_back({name, join(launch_hashes(type), " ")});
  }
  return "v1-" + sha256(inputs.dump()).substr(0, 40);
}

}  // namespace clusterhost
