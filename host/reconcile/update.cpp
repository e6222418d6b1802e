#include "reconcile/update.hpp"

#include <clusterhost/wire.hpp>

#include "config/alternatives.hpp"
#include "config/variables.hpp"
#include "node/buckets.hpp"
#include "node/container.hpp"
#include "node/guests.hpp"
#include "node/head.hpp"
#include "node/health.hpp"
#include "node/login.hpp"
#include "node/own_ray.hpp"
#include "node/steps.hpp"
#include "node/sweep.hpp"
#include "node/variables.hpp"
#include "node/witness.hpp"
#include "plan/variables.hpp"
#include "support/digest.hpp"
#include "support/log.hpp"
#include "transport/prefix.hpp"

namespace clusterhost {
namespace {

using Stage = HeadProgress::Stage;

/// One of these waits for each node of the cluster, so it keeps little, and builds scripts only
/// once it has a slot to run them.
class Update {
 public:
  Update(const UpdateContext& context, const Node& node, const Boxed<Probe>& probe,
         bool was_updated)
      : context_(context),
        cluster_(context.cluster),
        spec_(cluster_.spec()),
        observed_{node, probe, was_updated},
        node_(observed_.node),
        recorded_recipe_(spec_.why_saved_copy.empty() ? Boxed<Recipe>()
                                                      : recipe_to_follow(context.goal, observed_)),
        recipe_(recorded_recipe_ ? *recorded_recipe_ : recipe_of(context.goal.spec, node_)),
        label_(label_of(node_)) {}

  const Node& node() const { return node_; }

  Probe run(Clock::time_point boot_deadline) {
    log_in(boot_deadline);
    plan();
    if (work_.guest_keys) install_authorized_keys(cluster_, node_, probe());
    disown_copies();
    send_mounts();
    if (is_head(node_)) context_.head.advance(Stage::synced);
    if (work_.runs_commands()) mark_setting_up();
    set_up();
    if (!is_head(node_)) rejoin();
    start();
    if (work_.start || (work_.setup && recipe_.start.empty())) {
      probe().health = await_health(cluster_, node_);
    }
    finish();
    return std::move(probe());
  }

  /// It leaves the tags alone, since the node is no more and no less ready afterwards.
  Probe copy_mounts() {
    if (!observed_.probe || !probe().error.empty())
      observed_.probe = probe_node(cluster_, node_, Look::record_only);
    work_ = plan_work(context_.goal, observed_, {});
    if (!work_.mounts.empty() || !work_.bucket_mounts.empty()) {
      disown_copies();
      send_mounts();
      copy_buckets();
      save();
      probe().record = record();
    }
    if (is_head(node_)) context_.head.advance(Stage::ready);
    log::finish(label_);
    return probe();
  }

 private:
  /// Commands of one list that are yet to be run.
  struct Queued {
    const Commands& commands;
    std::size_t first;
    std::size_t end;
    const char* list;
    Strings& done;  ///< Where the record notes them.
    Environment environment;
  };

  NodeRecord& record() { return work_.record; }
  Probe& probe() { return *observed_.probe; }

  void log_in(Clock::time_point boot_deadline) {
    // Any other node may hold work, and must not pass for a new one if we die now.
    if (is_fresh(node_)) {
      context_.tags.write_soon(node_.id, {{tag::status, status::waiting_for_ssh}});
    }

    const auto look = [this] {
      const Semaphore::Slot slot(context_.slots);
      observed_.probe = probe_node(cluster_, node_);
    };
    const Route route = await_login(cluster_, node_, boot_deadline, look);
    final_tags_ = cluster_.host_key_tag(node_, route);
    if (!observed_.probe || !probe().error.empty()) look();
    if (kills_daemons(route)) distrust_start();
  }

  /// Start commands may hand their work to a service manager, which only a health check can see.
  void distrust_start() {
    const std::string message = "a background process died with the command that started it";
    if (recipe_.start.empty() || recipe_.container || !health_script(cluster_, node_).empty()) {
      return log::warning("{}: {}, which breaks the provider's contract", label_, message);
    }
    throw Error(message + ", and so would those of the start commands",
                "the provider's `connect` must let daemons live, as `clusterhost plugin check` "
                "tests; if a service manager runs yours, give a head_health_command");
  }

  void plan() {
    // Files from the head may be what a worker's setup needs.
    if (!is_head(node_) && !spec_.cluster_synced_files.empty()) await_head();
    if (!is_head(node_)) learn_heads_variables();
    work_ = plan_work(context_.goal, observed_, context_.head.state);
    if (work_.variables) require_values(*work_.variables);
    if (is_head(node_)) {
      context_.head.state.variables = head_state(context_.goal, observed_, work_).variables;
    }
    if (recorded_recipe_) return follow_record();
    const NodeType& type = spec_.node_types.at(type_of(node_));
    record().node_config = written_config_of(type, choice_of(node_, type));
    record().cluster_life = tag_of(node_, tag::life);
    record().cluster_origin = cluster_origin(spec_);
    if (is_head(node_)) record().prepared = preparation_hash(spec_);
    log::debug("{}: {}", label_, join(work_.reasons, "; "));
  }

  void follow_record() {
    *recorded_recipe_ = recipe_to_follow(context_.goal, observed_);
    const bool is_whole = probe().record && has_launch_hash(node_) && probe().failure.empty() &&
                          record().start.size() == record().start_count;
    const char* need = !is_whole                       ? "its unfinished setup"
                       : !record().container.is_null() ? "its container"
                                                       : nullptr;
    if (!need) return;
    throw Error(fmt::format("it is powered on, but {} needs the cluster file, and {}", need,
                            spec_.why_saved_copy),
                "run `clusterhost start FILE`; `exec` and `rsync-down` reach its disk meanwhile");
  }

  /// The plan knows nothing of a head that has only just been started.
  void learn_heads_variables() {
    const auto head = cluster_.head();
    if (context_.head.state.variables || !head) return;
    const Probe probe = probe_node(cluster_, *head, Look::record_only);
    context_.head.state.variables = wanted_variables(context_.goal, probe);
  }

  void await_head() {
    if (context_.head.stage != Stage::ready) log::progress(label_, "waiting for the head");
    context_.head.await(Stage::ready);
  }

  void mark_setting_up() {
    const sdk::Tags tags{{tag::status, status::setting_up}};
    if (!is_ready(node_)) return context_.tags.write_soon(node_.id, tags);
    // If we die now, it must not look ready. A node that is being adopted does keep running.
    if (record().adopting && !work_.start) return;
    context_.tags.write(node_.id, tags);
    node_.tags[tag::status] = status::setting_up;
  }

  /// A copy that is cut short leaves neither the old files nor the new, so the record must not
  /// vouch for them meanwhile.
  void disown_copies() {
    bool vouched = work_.synced_files && !std::exchange(record().synced_files, {}).empty();
    for (const Mount* mount : work_.mounts) {
      const auto entry = record().mounts.find(host_path(spec_, recipe_, *mount));
      if (entry != record().mounts.end() && !std::exchange(entry->second, {}).empty())
        vouched = true;
    }
    if (vouched) save();
  }

  bool had_copy(const Mount& mount) {
    if (!probe().record) return false;
    const auto copy = probe().record->mounts.find(host_path(spec_, recipe_, mount));
    return copy != probe().record->mounts.end() && !copy->second.empty();
  }

  void send_mounts() {
    if (work_.mounts.empty()) return;
    if (!is_ready(node_) && !context_.goal.mounts_only)
      context_.tags.write_soon(node_.id, {{tag::status, status::syncing_files}});
    const auto await_heads_copy = [this] {
      context_.head.await(Stage::synced);
      trust_cluster_key();
    };
    const Semaphore::Slot slot(context_.slots);
    Strings renewed;  // They may have overwritten what a later mount had put there.
    for (const Mount* mount : work_.mounts) {
      log::progress(label_, "copying " + mount->target);
      auto& missing = probe().missing_mounts;
      // The goal may move on during the copy.
      const std::string digest = context_.goal.digests.at(mount->target);
      const auto covers = [&](const std::string& target) {
        return may_overlap(target, mount->target);
      };
      const auto sent = context_.delivery.send_mount(
          node_, *mount, digest,
          {.compares_contents = !missing.contains(mount->target),
           .has_copy = had_copy(*mount),
           .await_head = await_heads_copy,
           .due_since = began_,
           .takes_earlier_copy = !probe().record && std::ranges::none_of(renewed, covers)});
      if (sent.is_written) renewed.push_back(mount->target);
      std::erase_if(missing, covers);
      record().mounts[host_path(spec_, recipe_, *mount)] = sent.digest;
    }
  }

  void trust_cluster_key() {
    const std::string& key = context_.head.cluster_key;
    if (key.empty() || cluster_.can().authorize || std::exchange(trusts_key_, true)) return;
    trust_key(*cluster_.reach(node_).host, key);
  }

  void save_and_run(const std::vector<Step>& steps) {
    const Semaphore::Slot slot(context_.slots);
    run_steps(cluster_, node_, &record(), steps);
    saved_ = record().to_line();
  }

  /// Adds to the commands that `run_queued` runs.
  void queue(Queued commands) {
    if (commands.first < commands.end) queued_.push_back(std::move(commands));
  }

  Step step_for(const Queued& queued, std::size_t i) {
    const bool is_start = &queued.commands == &recipe_.start;
    const bool is_on_host = &queued.commands == &recipe_.initialization;
    const bool login = context_.shell.login;
    Command command = queued.commands[i];
    if (is_start && is_head(node_))
      command.text = with_own_ray_config(cluster_, node_, command.text);
    Step step = is_start && has_own_ray(cluster_, node_)
                    ? own_ray_step(cluster_, node_, i, command, queued.environment, login,
                                   RayAccess::parse(context_.head.state.ray_access))
                    : command_step(command, queued.list, queued.environment, login,
                                   is_on_host ? std::nullopt : recipe_.container);
    step.command = queued.commands[i].text;
    return step;
  }

  void run_queued() {
    if (queued_.empty()) return;
    const Semaphore::Slot slot(context_.slots);
    std::vector<Step> steps;
    for (const Queued& queued : queued_) {
      for (auto i = queued.first; i < queued.end; ++i) steps.push_back(step_for(queued, i));
    }
    run_steps(cluster_, node_, &record(), steps);
    for (const Queued& queued : queued_) {
      for (auto i = queued.first; i < queued.end; ++i)
        queued.done.push_back(queued.commands[i].text);
    }
    queued_.clear();
    saved_ = record().to_line();
  }

  void set_up() {
    Environment environment = node_environment(cluster_, node_, cluster_.head());
    if (work_.setup) {
      record().setup.resize(*work_.setup);
      record().restart_due = record().restart_due || !record().adopting;
    }
    if (work_.initialization) record().initialization.resize(*work_.initialization);
    // Only now that the record vouches for no command that ran with other values.
    if (work_.variables) store_variables();
    if (work_.initialization) {
      for (auto i = *work_.initialization; i < recipe_.initialization.size(); ++i) {
        queue({recipe_.initialization, i, i + 1, "initialization", record().initialization,
               environment});
        run_queued();
        // A group that the command added the user to, such as docker, takes a new login.
        cluster_.ssh().retire(cluster_.reach(node_).ssh);
      }
    }
    copy_buckets();
    if (work_.container) replace_container(environment);
    if (work_.variables && recipe_.container) {
      save_and_run({store_variables_step(cluster_, node_, *work_.variables, recipe_.container)});
    }
    record().variables_due = false;
    if (work_.synced_files) {
      const Semaphore::Slot slot(context_.slots);
      const std::string stamp = context_.head.state.synced_files;  // It too may move on.
      context_.delivery.send_synced_files(node_, stamp);
      record().synced_files = stamp;
    }
    if (work_.setup) {
      queue({recipe_.setup, *work_.setup, recipe_.setup.size(), "setup", record().setup,
             std::move(environment)});
    }
    // If a node that has never started need not wait for the head, one request has all commands.
    const bool must_wait = !is_head(node_) && context_.head.stage != Stage::ready;
    if (must_wait || !work_.start || !record().run.empty()) run_queued();
  }

  void store_variables() {
    if (has_secrets(*work_.variables) && tag_of(node_, tag::secrets) != secrets::stored) {
      context_.tags.write(node_.id, {{tag::secrets, secrets::stored}});
    }
    record().variables_due = true;
    save_and_run({store_variables_step(cluster_, node_, *work_.variables, std::nullopt)});
    probe().variables = *work_.variables;
  }

  /// After the initialization commands, which may install the tools.
  void copy_buckets() {
    for (const BucketMount* mount : work_.bucket_mounts) {
      save_and_run({copy_bucket_step(cluster_, node_, *mount, context_.shell.login)});
      record().bucket_mounts[host_path(spec_, recipe_, {mount->target})] = mount->url;
      probe().missing_mounts.erase(mount->target);
    }
  }

  void replace_container(Environment environment) {
    // What the engine is given, it shows to anybody who may inspect the container.
    environment.node_dir.clear();
    const auto step = [&](const std::string& command, const std::string& script) {
      save_and_run({{.title = "docker",
                     .command = command,
                     .script = user_shell(script, environment, context_.shell.login)}});
    };
    const auto& container = recipe_.container;
    record().run.clear();
    step(container ? "make way for a container of " + container->image : "remove the container",
         make_way_script(spec_, recipe_, record().container));
    // Wherever we are stopped, the record describes the only container that can be running.
    record().container = describe_container(spec_, recipe_);
    try {
      if (container) {
        step("start a container of " + container->image, start_container_script(spec_, recipe_));
      }
    } catch (const ConnectionError&) {
      throw;
    } catch (const Error&) {
      record().container = Json();  // The user may give its name to a container of their own.
      save_and_run({});
      throw;
    }
    probe().container_runs = container.has_value();
    if (is_head(node_)) equip_head(cluster_, node_);
  }

  /// Whether a worker has to start is known for certain only once the head is ready.
  void rejoin() {
    if (queued_.empty() && (!saved_.empty() || !work_.mounts.empty())) save();
    await_head();
    trust_cluster_key();
    if (work_.start) return;
    probe().record = record();
    work_.start = plan_work(context_.goal, observed_, context_.head.state).start;
    if (work_.start) mark_setting_up();
  }

  Environment start_environment() {
    Environment environment = node_environment(cluster_, node_, cluster_.head());
    const std::string& type = type_of(node_);
    environment.variables["RAY_CLOUD_INSTANCE_ID"] = node_.id;
    environment.variables["RAY_NODE_TYPE_NAME"] = type;
    Json resources;
    for (const auto& [name, amount] :
         cluster_.resources(type, node_.host_index, is_head(node_), cluster_.choice_like(node_))) {
      // `ray start` refuses 4.0 CPUs.
      resources[name] = amount == std::floor(amount) ? Json(std::llround(amount)) : Json(amount);
    }
    if (!resources.empty())
      environment.variables["RAY_OVERRIDE_RESOURCES"] = sdk::to_text(resources);
    if (const auto& labels = spec_.node_types.at(type).labels; !labels.empty()) {
      environment.variables["RAY_OVERRIDE_LABELS"] = sdk::to_text(labels);
    }
    if (is_head(node_)) {
      environment.variables["RAY_enable_autoscaler_v2"] = "1";
      environment.variables["RAY_USAGE_STATS_ENABLED"] = context_.shell.usage_stats ? "1" : "0";
    }
    return environment;
  }

  void start() {
    if (!work_.start) return;
    record().start.resize(*work_.start);
    record().start_count = recipe_.start.size();
    record().run = random_token();
    record().boot = probe().boot;
    record().head = is_head(node_) ? "" : context_.head.state.identity;
    record().resources = written_resources(spec_, node_);
    record().restart_due = false;
    queue({recipe_.start, *work_.start, recipe_.start.size(), "start", record().start,
           start_environment()});
    run_queued();
  }

  void save() {
    if (saved_ != record().to_line()) save_and_run({});
  }

  void finish() {
    record().adopting = false;
    save();
    probe().record = record();
    if (is_head(node_)) {
      if (!spec_.cluster_synced_files.empty() || (work_.start && has_own_ray(cluster_, node_))) {
        observed_.probe = probe_node(cluster_, node_);
      }
      context_.head.state = head_state(context_.goal, observed_, {.record = record()});
      context_.head.advance(Stage::ready);
    }
    if (!is_ready(node_)) {
      final_tags_[tag::status] = status::up_to_date;
      context_.readied.insert(instance_of(node_));
    }
    if (!has_launch_hash(node_)) {
      final_tags_[tag::launch_hash] = launch_hash(spec_.node_types.at(type_of(node_)));
    }
    if (!final_tags_.empty()) context_.tags.write(node_.id, final_tags_);
    log::finish(label_, "ready");
  }

  const UpdateContext& context_;
  Cluster& cluster_;
  const ClusterSpec& spec_;
  ObservedNode observed_;
  Node& node_;
  Boxed<Recipe> recorded_recipe_;  ///< In place of the file's, if only a saved copy is known.
  const Recipe& recipe_;
  std::string label_;
  Work work_;
  std::string saved_;  ///< The record as the node has it, if we wrote it.
  std::vector<Queued> queued_;
  sdk::Tags final_tags_;
  bool trusts_key_ = false;
  Clock::time_point began_ = Clock::now();
};

}  // namespace

void HeadProgress::await(Stage wanted) {
  changed.wait_until([&] { return stage >= wanted; });
  if (stage == Stage::failed) throw HeadFailed{};
}

Probe update_node(const UpdateContext& context, const Node& node, const Boxed<Probe>& probe,
                  bool was_updated, Clock::time_point boot_deadline) {
  // It is large, and a task's stack takes memory by whole pages.
  const auto update = std::make_unique<Update>(context, node, probe, was_updated);
  if (context.goal.mounts_only) return update->copy_mounts();
  // Until a node of Ray's launcher has a record, only its tag says that it may hold running work.
  const bool is_rays = is_ready(node) && !has_launch_hash(node);
  const bool may_have_been_ready = !was_never_ready(node);
  try {
    return update->run(boot_deadline);
  } catch (const Error& failure) {
    note_failure(context.cluster, update->node(), failure);
    try {
      const sdk::Tags tags{{tag::status, status::update_failed},
                           {tag::was_ready, may_have_been_ready ? "yes" : "no"}};
      if (!is_rays) context.tags.write(update->node().id, tags);
    } catch (const Error& error) {
      log::debug("{}: {}", update->node().id, error.what());
    }
    throw;
  }
}

}  // namespace clusterhost
