#include "jobs/submission.hpp"

#include <algorithm>
#include <list>
#include <set>

#include "config/writer.hpp"
#include "fleet/owner.hpp"
#include "fleet/recorder.hpp"
#include "jobs/note.hpp"
#include "jobs/preparations.hpp"
#include "support/log.hpp"
#include "sync/mounts.hpp"

namespace clusterhost::jobs {
namespace {

bool is_near(const Site& site, const ClusterSpec& spec) {
  return site.provider.at("type") == spec.provider_type &&
         site.provider.value(spec.region_key, Json()) ==
             spec.provider.value(spec.region_key, Json());
}

/// The file as the controller gets it. Near the nodes, it has no use for the user's way in.
Json for_controller(const Controller& controller, const ClusterSpec& spec, Json file) {
  withhold_secrets(file["provider"], controller.preferences().settings.controller.copy_credentials);
  if (is_near(controller.site(), spec)) {
    for (const char* key : {"ssh_proxy_command", "ssh_jump_host"}) file["auth"].erase(key);
  }
  return file;
}

/// The grant has a cluster name of its own, since a cluster's key replaces any earlier one.
void grant_access(Controller& controller, const OpenCandidate& candidate, const std::string& key) {
  const Cluster& cluster = *candidate.cluster;
  const Preferences& preferences = controller.preferences();
  Json file = plain_file(preferences.name() + "-access",
                         {cluster.spec().provider, candidate.file.resolved.at("auth")});
  // The provider's section may name the types, and its hosts are no workers of this cluster.
  for (const auto& [name, type] : cluster.spec().node_types) {
    file["available_node_types"][name] = {{"min_workers", 0}, {"node_config", Json::object()}};
  }
  controller.ask({{"do", "granted"}, {"file", for_controller(controller, cluster.spec(), file)}});
  open_plain(preferences, file)->provider().authorize(key);
}

/// A copy of a mount's source on the controller.
struct Snapshot {
  fs::path source;
  SyncRules rules;
  fs::path dir;
};

/// `sent` has what other candidates have sent, perhaps for other targets.
void send_mounts(Controller& controller, const ClusterSpec& spec, std::vector<Snapshot>& sent) {
  const std::vector<Snapshot> earlier = sent;
  for (const auto& mount : spec.mounts) {
    const SyncRules& rules = spec.rules_for(mount);
    const fs::path dir = controller.layout().mount(spec.name, mount.target);
    if (std::ranges::count(earlier, dir, &Snapshot::dir) > 0) continue;
    sent.push_back({mount.source, rules, dir});
    const auto same = std::ranges::find_if(earlier, [&](const Snapshot& it) {
      return it.source == mount.source && it.rules == rules;
    });
    if (same != earlier.end()) {
      controller.host().check("link a snapshot",
                              shell_join({"ln", "-s", "--", same->dir.filename(), dir}));
      continue;
    }
    Transfer transfer = snapshot_transfer(mount, dir / mount.source.filename(), rules);
    warn_of_differences(mount, rules);
    log::progress("controller", "copying " + mount.source.string());
    transfer.progress = [&](std::string_view figures) { log::meter("controller", figures); };
    upload(controller.host(), transfer);
  }
  log::finish("controller");
}

/// `key` is the controller's, if it may have to log in to `hop` with it.
void check_reach(Controller& controller, const Order& order, const SshConnectionPtr& hop,
                 const std::string& key) {
  try {
    controller.ask({{"do", "check"}, {"order", order}});
  } catch (const Refusal& refusal) {
    const std::string message = "the controller cannot use the job's provider: ";
    if (hop && hop->target.host != controller.site().host) {
      throw Error(
          message + refusal.what(),
          fmt::format("put the controller on {0} with jobs.controller.host; or, if a key "
                      "alone may log in there, add this to ~/.ssh/authorized_keys on {0}:\n{1}",
                      hop->target.host, key));
    }
    throw Error(message + refusal.describe(),
                "it does not have your credentials; to copy them, set "
                "jobs.controller.copy_credentials in " +
                    controller.preferences().settings.path.string());
  }
}

/// What the settings would have the controller get. Throws if they would not last.
Credentials credentials_for(const Preferences& preferences, Cluster& cluster) {
  const CredentialChoice& choice = preferences.settings.controller.copy_credentials;
  const sdk::Description& provider = cluster.provider().description();
  if (copies_expiring(choice, provider)) {
    throw UsageError(
        "jobs.controller.copy_credentials would copy credentials that expire, after which the "
        "controller could not remove the job's nodes: " +
            provider.credentials_expire,
        "use credentials that last, or leave the controller its own identity");
  }
  return collect_credentials(choice, provider, "jobs.controller.copy_credentials");
}

/// A request that no other place would take either.
bool is_wrong_request(const Error& error) {
  const auto* refusal = dynamic_cast<const ProviderError*>(&error);
  return refusal && refusal->failure().code == sdk::Code::invalid && !refusal->failure().quota;
}

/// Takes those for which `check` throws out of `items`, and names them. Throws if none is left.
template <class Item, class Name, class Check>
void keep_usable(std::vector<Item>& items, Name name_of, Check check) {
  std::map<std::string, Strings> names_by_problem;
  std::vector<Item> usable;
  for (Item& item : items) {
    const std::string& name = name_of(item);
    try {
      check(item);
      usable.push_back(std::move(item));
    } catch (Error& error) {
      if (items.size() == 1 || is_wrong_request(error)) {
        if (!name.empty()) error.add_context("for " + name);
        throw;
      }
      names_by_problem[error.describe()].push_back(name);
    }
  }
  Strings problems;
  for (const auto& [problem, names] : names_by_problem)
    problems.push_back(join(names, ", ") + ": " + problem);
  if (usable.empty()) throw Error("the job can run in none of its places\n" + join(problems, "\n"));
  for (const std::string& problem : problems) log::warning("the job will not try {}", problem);
  items = std::move(usable);
}

/// Empty if the provider cannot tell, after which the job only moves on more warily.
std::string place_of(Cluster& cluster) {
  try {
    const Deadline deadline(30s, "it took too long");
    return cluster.provider().locate();
  } catch (const Error& error) {
    log::debug("the provider cannot tell where the cluster is: {}", error.what());
    return {};
  }
}

class Submission {
 public:
  Submission(Controller& controller, std::vector<OpenCandidate>& candidates,
             const std::vector<Member>& members)
      : controller_(controller), members_(members) {
    for (OpenCandidate& open : candidates) {
      // Where the provider cannot let the controller in to its hop, the user must.
      Cluster& cluster = *open.cluster;
      const SshConnectionPtr hop = cluster.can().authorize ? nullptr : cluster.ssh().hop();
      all_.push_back({open, hop, describe(open, hop), {controller.preferences(), open, members}});
      usable_.push_back(&all_.back());
      if (candidates.size() > 1) all_.back().candidate.location.place = place_of(cluster);
    }
  }

  Bundle equip() {
    std::vector<Manifest> plugins;
    for (const Entry& entry : all_) {
      const Manifest& plugin = entry.open.cluster->provider().process().manifest();
      if (std::ranges::count(plugins, plugin.name, &Manifest::name) == 0) plugins.push_back(plugin);
    }
    return controller_.equip(plugins);
  }

  /// Does all that the jobs need before the controller takes them. Returns the candidates left.
  std::vector<Candidate> make_ready(Order order) {
    const auto name_of = [](const Entry* entry) { return entry->open.name; };
    const std::string key = controller_key();
    keep_usable(usable_, name_of, [&](Entry* entry) {
      entry->preparations.make_first(key);
      if (entry->open.cluster->can().authorize) grant_access(controller_, entry->open, key);
    });
    std::vector<Snapshot> sent;
    for (const Entry* entry : usable_) send_mounts(controller_, entry->open.cluster->spec(), sent);
    keep_usable(usable_, name_of, [&](Entry* entry) {
      order.candidates = {entry->candidate};
      check_reach(controller_, order_for(order, members_.front(), 1), entry->hop, key);
    });
    take_back_unusable(key);
    std::vector<Candidate> candidates;
    for (Entry* entry : usable_) {
      entry->preparations.make_others(key);
      candidates.push_back(entry->candidate);
    }
    note_jobs();
    return candidates;
  }

  /// Takes back what was made for jobs that the controller does not have.
  void abandon() {
    try {
      const Shield shield((4min + 10s * members_.size()) * all_.size());
      const Layout& layout = controller_.layout();
      Strings removal{"rm", "-rf", layout.sweeps() / members_.front().cluster};
      for (const Member& member : members_) {
        controller_.remembered().forget(member.cluster);
        removal.insert(removal.end(),
                       {layout.job(member.cluster), Note::home_of(layout.dir, member.cluster)});
      }
      for (Entry& entry : all_) entry.preparations.take_back();
      controller_.host().check("remove the job's files", shell_join(removal));
    } catch (const Error& error) {
      log::warning("{}", error.describe());
    }
  }

 private:
  struct Entry {
    OpenCandidate& open;
    SshConnectionPtr hop;
    Candidate candidate;
    Preparations preparations;
  };

  Candidate describe(const OpenCandidate& open, const SshConnectionPtr& hop) const {
    Cluster& cluster = *open.cluster;
    const ClusterSpec& spec = cluster.spec();
    Json file = for_controller(controller_, spec, cluster.resolved());
    if (hop && spec.auth.user.empty()) file["auth"]["ssh_user"] = hop->settings.user;
    return {.name = open.name,
            .location = {cluster.provider().process().manifest().name, open.region},
            .file = write_cluster_file(std::move(file), spec.mounts),
            .user_key = cluster.can().public_keys ? cluster.public_key() : "",
            .credentials = open.credentials,
            .is_near = is_near(controller_.site(), spec)};
  }

  /// Empty if no candidate has a use for it.
  std::string controller_key() {
    const bool is_needed = std::ranges::any_of(all_, [](const Entry& entry) {
      const sdk::Capabilities& can = entry.open.cluster->can();
      return can.public_keys || can.authorize || entry.hop;
    });
    return is_needed ? controller_.ask({{"do", "key"}}).at("key").get<std::string>() : "";
  }

  /// That may take along what they shared with others, which is then made again.
  void take_back_unusable(const std::string& key) {
    std::set<std::string> plugins;
    for (Entry& entry : all_) {
      if (std::ranges::count(usable_, &entry) > 0) continue;
      entry.preparations.take_back();
      plugins.insert(entry.candidate.location.plugin);
    }
    for (Entry* entry : usable_) {
      if (plugins.contains(entry->candidate.location.plugin)) entry->preparations.make_first(key);
    }
  }

  /// In the user's list, once for each place, so that they are found without the controller.
  void note_jobs() {
    const OpenCandidate& first = usable_.front()->open;
    for (const Member& member : members_)
      controller_.remembered().add(member.cluster, first.name.empty() ? first.file.name : "");
    std::set<std::string> noted;
    for (const Entry* entry : usable_) {
      const Location& location = entry->candidate.location;
      const std::string place =
          location.place.empty() ? entry->open.file.spec.provider.dump() : location.place;
      if (!noted.insert(location.plugin + " " + place).second) continue;
      Recorder recorder(*entry->open.cluster, entry->open.file,
                        {.controller = controller_.preferences().name()});
      for (const Member& member : members_) recorder.note_job(member.cluster);
    }
  }

  Controller& controller_;
  const std::vector<Member>& members_;
  std::list<Entry> all_;
  std::vector<Entry*> usable_;
};

}  // namespace

void vet(const Preferences& preferences, std::vector<OpenCandidate>& candidates) {
  keep_usable(candidates, std::mem_fn(&OpenCandidate::name), [&](OpenCandidate& candidate) {
    candidate.credentials = credentials_for(preferences, *candidate.cluster);
    candidate.cluster->list();
  });
}

std::vector<Job> submit(Controller& controller, std::vector<OpenCandidate> candidates, Order order,
                        const std::vector<Member>& members) {
  order.owner = own_name();
  Submission submission(controller, candidates, members);
  const Bundle bundle = submission.equip();
  try {
    order.candidates = submission.make_ready(order);
  } catch (const Error&) {
    submission.abandon();
    controller.require_still_there();  // That would be the real cause.
    throw;
  } catch (...) {
    submission.abandon();
    throw;
  }
  try {
    return controller
        .ask({{"do", "accept"}, {"order", order}, {"members", members}, {"bundle", bundle.dir}})
        .at("jobs");
  } catch (const Refusal&) {
    submission.abandon();
    throw;
  } catch (...) {
    log::warning("the controller may have taken the job; see `clusterhost jobs queue`");
    throw;
  }
}

}  // namespace clusterhost::jobs
