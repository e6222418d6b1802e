#include "jobs/controller.hpp"

#include <clusterhost/wire.hpp>

#include "fleet/owner.hpp"
#include "jobs/note.hpp"
#include "jobs/scripts.hpp"
#include "node/home.hpp"
#include "node/shell.hpp"
#include "reconcile/reconciler.hpp"
#include "support/digest.hpp"
#include "support/json.hpp"
#include "support/log.hpp"
#include "support/on_exit.hpp"
#include "transport/keeper_client.hpp"

namespace clusterhost::jobs {
namespace {

constexpr const char* service_name = "controller";
constexpr const char* remove_hint = "`clusterhost controller down --force` removes it";
constexpr const char* status_hint = "see `clusterhost controller status`, and try again";
constexpr const char* login_hint =
    "to look with the `auth` of a cluster file, pass --provider FILE";
constexpr auto most_wait = 10min;

/// The controller's directory in the home. It goes with the machine, even where that is used again.
std::string directory_of(const Cluster& cluster, const Node& head) {
  return fmt::format("{}/controller-{}", cluster.relative_node_dir(head),
                     sha256(instance_of(head)).substr(0, 8));
}

fs::path record_dir_of(const std::string& name) { return state_dir() / "controllers" / name; }

Refusal refusal_in(const Json& reply) {
  return Refusal(reply.at("refusal").get<std::string>(), reply.value("hint", ""));
}

Error gone() {
  return Error("the controller is gone", "`clusterhost jobs launch` makes a new one");
}

Refusal made_anew() {
  return Refusal("the controller has been removed meanwhile, with its jobs' history",
                 "there is a new one, on which the same ids mean other jobs");
}

std::unique_ptr<Cluster> open_at(const Preferences& preferences, const Site& site,
                                 const Json& file) {
  auto cluster = open_plain(preferences, file);
  share_login(*cluster, site);
  return cluster;
}

/// One name may lead to several machines with one home. On the others, no controller is listed.
void require_no_twin(Cluster& cluster, const std::string& host) {
  const auto connection = cluster.ssh().hop();
  if (!connection) return;
  const std::string dir = Service::dir_of(cluster, {.id = host}, service_name);
  const std::string other(trim(connection->transport->check(
      "look for the controller", ScriptCall{scripts::other_machine, {dir}})));
  if (other.empty()) return;
  throw Error(fmt::format("the controller runs on {}, but this login to {} reached another machine",
                          printable(other), host),
              fmt::format("in ~/.ssh/config, give `Host {}` the HostName of that machine; if it is "
                          "gone for good, remove ~/{}/machine",
                          host, dir));
}

class OfColleague : public Refused {
 public:
  using Refused::Refused;
};

/// Its default name is the user's, which a colleague may have too. A name in the settings is a
/// choice to share it.
void require_ours_or_shared(const Preferences& preferences, const Node& head) {
  const std::string& owner = tag_of(head, tag::owner);
  if (owner.empty() || owner == own_name() || !preferences.settings.controller.name.empty()) return;
  throw OfColleague(
      fmt::format("the controller {} belongs to {}", preferences.name(), owner),
      fmt::format("set jobs.controller.name in {}: to {} to share it, or to another name for "
                  "one of your own{}",
                  preferences.settings.path.string(), printable(user_name()),
                  preferences.settings.controller.host.empty() ? "" : ", on another host"));
}

/// They are no steps of the controller's cluster: one that fails must hold up new jobs only, and
/// not the commands that show and cancel the others.
void run_setup_commands(Transport& host, const Layout& layout, const Strings& commands) {
  std::string name;
  for (std::size_t i = 0; i < commands.size(); ++i) {
    name = sha256(name + commands[i]);  // As on a node, a change also reruns the later ones.
    const std::string label = fmt::format("jobs.controller.setup_commands[{}]", i);
    const Deadline deadline(1h, label + " takes over an hour");
    const OnExit at_end([] { log::finish("controller"); });
    log::progress("controller", label);
    const ScriptCall call{scripts::set_up_once, {layout.dir, name, user_shell(commands[i], {})}};
    Output output;
    output.status = host.run_script(
        call, {.out = keep_tail(output.err, 8000), .err = keep_tail(output.err, 8000)});
    if (output.status != 0) throw Error(fmt::format("{} failed: {}", label, output.complaint()));
  }
}

}  // namespace

std::optional<Site> saved_site(const std::string& name) {
  const Json record = load_json(record_dir_of(name) / "site.json");
  if (record.is_null()) return std::nullopt;
  return Site{record.at("provider"), record.at("auth"), record.at("region"), record.at("host")};
}

Controller::Controller(Preferences preferences)
    : preferences_(std::move(preferences)),
      record_dir_(record_dir_of(preferences_.name())),
      remembered_(record_dir_ / "jobs", preferences_) {
  if (const auto saved = saved_site(preferences_.name())) {
    try {
      if (look(*saved)) return;
    } catch (Error& error) {
      error.add_context(fmt::format("while looking for the controller where {} has it",
                                    (record_dir_ / "site.json").string()));
      throw;
    }
    last_site_ = site_;
    cluster_.reset();
  }
  if (const auto site = wanted_site(preferences_); site && look(*site)) last_site_.reset();
}

bool Controller::look(const Site& site) {
  site_ = site;
  cluster_ = open_at(preferences_, site, plain_file(preferences_.name(), site));
  cluster_->list();
  if (!head() && !site.host.empty()) require_no_twin(*cluster_, site.host);
  if (head()) require_ours_or_shared(preferences_, *head());
  // A host that does not let us in may have no controller, and the next file may know its account.
  if (head() && !is_unknown_host(*head())) save_site();
  return head().has_value();
}

void Controller::save_site() const {
  save_json(record_dir_ / "site.json", {{"provider", site().provider},
                                        {"auth", site().auth},
                                        {"region", site().region},
                                        {"host", site().host}});
}

void Controller::create(const Size& size) {
  save_site();
  try {
    converge(size, true);
    save_site();  // A `controller down` that found none yet has removed the first note.
  } catch (const OfColleague&) {
    fs::remove(record_dir_ / "site.json");
    throw;
  } catch (Error& error) {
    error.add_context(
        "while making the controller; `clusterhost controller down --force` removes what was made "
        "of it");
    throw;
  } catch (const Cancelled&) {
    log::warning(
        "no job was submitted, but the controller may have been launched\n"
        "launch the job again to use it, or remove it with `clusterhost controller down`");
    throw;
  }
  if (head().value_or(Node{}).expires_at > 0) {
    log::warning(
        "the controller has a time limit, after which nobody recovers or removes its jobs\n"
        "jobs.controller.host puts it on a machine that lasts");
  }
  if (!head().value_or(Node{}).spot) return;
  remove();
  throw Error("the provider made a spot machine, which cannot be a controller",
              "give the head's node type an on-demand machine, or name another provider in "
              "jobs.controller.resources.cloud");
}

void Controller::converge(const Size& size, bool is_new) {
  // The settings may have moved on, and must not change a controller that exists.
  Preferences as_made = preferences_;
  if (!is_new) {
    as_made.settings.controller = {.name = preferences_.settings.controller.name,
                                   .host = site().host};
  }
  cluster_ = open_at(
      preferences_, site(),
      plain_file(preferences_.name(), site(), size, node_config_for(as_made, site(), size)));
  const auto refuse = [](const std::vector<Action>& removals) {
    throw Error("the controller cannot be used: " + removals.front().reason, remove_hint);
  };
  Reconciler(*cluster_, {cluster_->spec(), cluster_->can()},
             {.purpose = "jobs",
              .lock_timeout = most_wait,
              .authority = {.confirm = refuse,
                            .require_own_head =
                                std::bind_front(require_ours_or_shared, std::cref(preferences_))},
              .launches = {.is_prepared = !is_new, .tags = size.tags()},
              .before_new_head =
                  [is_new] {
                    if (!is_new) throw gone();
                  }})
      .converge()
      .require();
}

// Another controller counts its jobs from 1 again, so what this command knows would mean others.
void Controller::require_same(const Node& node) {
  if (instance_.empty()) instance_ = instance_of(node);
  if (instance_ != instance_of(node)) throw made_anew();
}

void Controller::visit() {
  presence_.reset();
  const auto start = Clock::now();
  for (int tries = 1;; ++tries) {
    const auto node = head();
    if (!node) throw gone();
    if (node->state == State::unreachable) {
      const bool lacks_login = is_unknown_host(*node) && site().auth.empty();
      const char* problem = lacks_login
                                ? "cannot look for a controller, and this computer knows of none"
                                : "the controller is unreachable";
      throw ConnectionError(ConnectionError::Cause::no_route,
                            fmt::format("{}: {}", problem, node->reason),
                            lacks_login ? login_hint : "");
    }
    require_same(*node);
    if (!is_ready(*node)) {
      if (is_off(*node)) log::info("starting the controller, which was stopped");
      converge(Size::of(*node), false);
    }
    if (head() && is_ready(*head()) && peek()) return;
    if (Clock::now() - start > most_wait) {
      throw Error("the controller does not finish stopping", status_hint);
    }
    if (tries == 1) log::info("waiting for the controller, which is stopping itself");
    sleep_for(back_off(tries, 200ms, 3s));
    cluster_->list();
  }
}

bool Controller::peek() {
  const Node node = head().value();
  require_same(node);
  Output output;
  try {
    const Deadline deadline(2min, "the controller does not answer", status_hint);
    host_ = cluster_->reach(node).host;
    const Service service(*cluster_, node, service_name);
    program_ = "~/" + service.dir() + "/bundle/bin/clusterhost";
    const auto said = std::make_shared<Output>();
    const auto changed = std::make_shared<Signal>();
    said->status = -1;
    presence_ = std::make_unique<Tasks>();
    presence_->spawn(
        [host = host_, said, changed,
         call = ScriptCall{scripts::presence, {directory_of(*cluster_, node), service.dir()}}] {
          Streams streams = said->streams();
          streams.hold_input = true;
          streams.out = [&](std::string_view data) {
            said->out += data;
            changed->notify();
          };
          try {
            said->status = host->run_script(call, streams);
          } catch (const Error& error) {
            *said = {255, "", error.what()};
          }
          changed->notify();
        });
    changed->wait_until([&] {
      return said->status >= 0 || (contains(said->out, "\nhere ") && said->out.ends_with('\n'));
    });
    output = *said;
  } catch (const ConnectionError&) {
    cluster_->list();
    if (head() && !is_ready(*head())) return false;
    throw;
  }
  if (output.status == 75) return false;
  if (output.status >= 0) {
    cluster_->list();
    if (head() && !is_ready(*head())) return false;
    throw Error("cannot run a command on the controller: " + output.complaint(), status_hint);
  }
  const std::string line = output.out.substr(output.out.rfind("\nhere ") + 6);
  is_equipped_ = line.starts_with('0');
  layout_ = {line.substr(2, line.size() - 3)};
  Service service(*cluster_, node, service_name);
  try {
    service.revive();
  } catch (const ConnectionError&) {
    throw;
  } catch (const Error& error) {
    // Jobs must still end, and be cancelled. Runners take turns, so a second server does no harm.
    log::warning("{}\nit attends to its jobs only while this command runs; is its disk full?",
                 error.what());
    presence_->spawn([host = host_, call = ScriptCall{scripts::stand_in,
                                                      {service.dir(), controller_command, "serve",
                                                       layout_.dir}}] {
      Output ignored;
      Streams streams = ignored.streams();
      streams.hold_input = true;
      host->run_script(call, streams);
    });
  }
  return true;
}

void Controller::require_still_there() {
  if (!cluster_->can().reuses_machines) return;
  cluster_->list();
  const auto now = head();
  if (now && (now->state == State::unreachable || instance_of(*now) == instance_)) return;
  throw Error("the controller has been removed meanwhile", status_hint);
}

Bundle Controller::equip(const std::vector<Manifest>& job_plugins) {
  const Node node = head().value();
  require_still_there();
  Bundle bundle = ship_bundle(*cluster_, node, job_plugins);
  require_still_there();  // That may have taken long.
  program_ = shell_join({bundle.program()});
  // The controller stops itself through the provider, and needs no way in.
  const CredentialChoice& choice = preferences_.settings.controller.copy_credentials;
  Json provider = site().provider;
  withhold_secrets(provider, choice);
  ask({{"do", "settle"},
       {"self",
        {{"file", plain_file(preferences_.name(), {provider})},
         {"node", node.id},
         {"cpus", Size::of(node).cpus},
         {"can_stop", cluster_->can().stop},
         {"idle_minutes", preferences_.settings.controller.idle_minutes}}}});
  Service service(*cluster_, node, service_name);
  service.start(bundle, {.arguments = {controller_command, "serve", layout_.dir}, .at_boot = true});
  try {
    require_still_there();
  } catch (const Error&) {
    if (!head()) service.stop();
    throw;
  }
  is_equipped_ = true;
  try {
    run_setup_commands(*host_, layout_, preferences_.settings.controller.setup_commands);
    // Without its own plugin the controller would never stop itself, and nobody would be told.
    std::set<std::string> programs;
    std::vector<Manifest> plugins = job_plugins;
    plugins.push_back(cluster_->provider().process().manifest());
    for (const Manifest& plugin : plugins) {
      if (!plugin.program.empty()) programs.insert(plugin.name);
    }
    if (!programs.empty()) ask({{"do", "try"}, {"plugins", programs}});
  } catch (const Error& cause) {
    throw Error(
        "the controller cannot be used: " + cause.describe(),
        "it is still running; launch again, or remove it with `clusterhost controller down`");
  }
  return bundle;
}

std::string Controller::command(const char* verb) const {
  return fmt::format("exec {} {}", program_, shell_join({controller_command, verb, layout_.dir}));
}

Json Controller::ask(const Json& request) {
  const Deadline deadline(most_wait, "the controller does not answer", status_hint);
  const Output output = host_->capture(command("answer"), sdk::to_text(request));
  const Strings lines = split(output.out, '\n');
  if (output.status != 0 || lines.empty()) {
    throw Error("the controller did not answer: " + output.complaint(), status_hint);
  }
  Json reply = parse_object(lines.back(), "the controller's answer");
  if (reply.contains("refusal")) throw refusal_in(reply);
  return reply;
}

std::vector<Job> Controller::queue() {
  if (!is_equipped_) return {};
  std::vector<Job> jobs = ask({{"do", "queue"}}).at("jobs");
  for (Job& job : jobs) {
    if (job.is_over()) remembered_.forget(job.cluster, !job.silent_hosts.empty());
  }
  return jobs;
}

Job Controller::read_log(const LogRequest& request) {
  std::uintmax_t offset = 0;
  std::optional<Job> job;
  for (int failures = 1;; ++failures) {
    try {
      if (failures > 1) {
        cluster_->list();
        visit();
      }
      Output output;
      Lines states([&](std::string_view line) {
        if (!line.starts_with('{')) return keep_tail(output.err, 4096)(std::string(line) + "\n");
        const Json said = parse_object(line, "the controller's answer");
        if (said.contains("refusal")) throw refusal_in(said);
        if (said.contains("skipped")) return void(offset += said["skipped"].get<std::intmax_t>());
        job = said.get<Job>();
        if (job->cluster != request.job.cluster) throw made_anew();
        failures = 1;
        if (request.on_state) request.on_state(*job);
      });
      const auto take = [&](std::string_view data) {
        try {
          request.output(data);
        } catch (const Error& error) {
          throw Refusal(error.what(), error.hint());
        }
        offset += data.size();
      };
      const Json wanted{{"id", request.job.id},
                        {"offset", offset},
                        {"counts_gaps", true},
                        {"follow", request.follow},
                        {"of_runner", request.of_runner}};
      output.status = host_->run(command("log") + " " + shell_quote(wanted.dump()),
                                 {.hold_input = true, .out = take, .err = states.sink()});
      if (output.status != 0 || !job || (request.follow && !job->is_over())) {
        throw Error("lost the controller: " + output.complaint(), status_hint);
      }
      if (job->is_over()) remembered_.forget(job->cluster, !job->silent_hosts.empty());
      return *job;
    } catch (const Refusal&) {
      throw;
    } catch (const Error& error) {
      if (failures == request.most_tries || !head()) throw;
      log::warning("{}; connecting again", error.what());
      sleep_for(back_off(failures, 500ms, 30s));
    }
  }
}

void Controller::remove(bool takes_over) {
  const auto node = head();
  if (!layout_.dir.empty()) {
    require_still_there();
    Service(*cluster_, node.value(), service_name).stop();
    presence_.reset();
    const sdk::Capabilities& can = cluster_->can();
    if (can.reuses_machines || can.shares_computer || can.shares_hosts) {
      Strings paths = Note::spare_prefixes(layout_.dir);
      paths.insert(paths.begin(), layout_.dir);
      host_->check("remove the controller's files", ScriptCall{scripts::remove_files, paths});
    }
  }
  const Goal goal{.spec = cluster_->spec(), .can = cluster_->can(), .down = {{.purge = true}}};
  // Nobody has asked a newer controller whether it has jobs.
  const RemovalGate::Authority of_this_one{.takes_over = takes_over,
                                           .is_standing = true,
                                           .life = tag_of(node.value_or(Node{}), tag::life),
                                           .head = node ? instance_of(*node) : ""};
  const Outcome outcome =
      Reconciler(*cluster_, goal, {.purpose = "down", .authority = of_this_one}).converge();
  if (outcome.error) {
    throw Error("the controller was not removed cleanly: " + outcome.cause,
                "fix that, and run `clusterhost controller down` again");
  }
  if (!layout_.dir.empty() && cluster_->can().reuses_machines)
    sweep_former_node(*cluster_, node.value());
  fs::remove(record_dir_ / "site.json");
  KeeperClient::end_all(cluster_->spec().name);
}

void Controller::remove_traces() {
  if (!last_site_) return;
  if (look(*last_site_))
    throw Error("a controller has appeared since this command began", "run the command again");
  remove();
}

void Controller::report_orphans() {
  if (last_site_) {
    log::warning(
        "the controller is not on {}, where this computer last saw it\n"
        "that is normal if its launch was interrupted, or it was removed from elsewhere\n"
        "if you have changed account, profile or context, change back; after `controller down`, "
        "that also takes --provider FILE",
        last_site_->provider.value("type", ""));
  }
  remembered_.report_orphans(last_site_.has_value());
}

}  // namespace clusterhost::jobs
