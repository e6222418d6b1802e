#include "jobs/requests.hpp"

#include <unistd.h>

#include <clusterhost/wire.hpp>

#include "jobs/intake.hpp"
#include "jobs/output_log.hpp"
#include "jobs/store.hpp"
#include "plugin/discovery.hpp"
#include "plugin/install.hpp"
#include "support/digest.hpp"

namespace clusterhost::jobs {
namespace {

constexpr auto log_period = 200ms;

std::string controller_key(const Layout& layout) {
  if (!fs::exists(layout.key())) {
    const TempDir draft(layout.dir);
    const Output made = capture_process({"ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C",
                                         "clusterhost-controller", "-f", draft.path() / "key"});
    if (made.status != 0)
      throw Error("cannot make the controller's key: " + made.complaint(),
                  "install ssh-keygen on the controller");
    std::error_code lost_race;
    fs::create_hard_link(draft.path() / "key", layout.key(), lost_race);
  }
  return public_key_of(layout.key());
}

/// Throws unless each of them starts here.
void try_plugins(const Strings& names) {
  const auto plugins = discover_plugins({});
  for (const auto& name : names) {
    const auto plugin =
        std::ranges::find(plugins, name, [](const Plugin& it) { return it.manifest.name; });
    if (plugin == plugins.end()) throw Error("it does not find the plugin " + name);
    describe_plugin(plugin->manifest, plugin->manifest.types.front());
  }
}

/// Throws unless the controller can do what the job will need of its first candidate.
void check_order(const Layout& layout, const Order& order) {
  const auto cluster = open_order(layout, order, 0);
  cluster->ssh().jump_hosts();
  for (const auto& node : cluster->list()) {
    if (is_head(node) && node.state == State::unreachable) {
      throw Error(fmt::format("{} is unreachable: {}", label_of(node), node.reason));
    }
  }
  const std::string key = cluster->can().public_keys ? controller_key(layout) : "";
  cluster->prepare(key, true);
}

std::vector<Job> cancel(Store& store, const Json& request) {
  std::vector<Job> jobs =
      request.contains("id") ? std::vector{store.get(request["id"])} : store.unfinished();
  // The last first, so that none starts in the place of one that was cancelled.
  for (auto job = jobs.rbegin(); job != jobs.rend(); ++job) {
    *job = store.update(job->id, [](Job& latest) {
      if (!latest.outcome.empty()) return;
      latest.state = state::cancelling;
      latest.outcome = state::cancelled;
      latest.reason = "cancelled by the user";
    });
  }
  return jobs;
}

fs::path grants_dir(const Layout& layout) { return layout.dir / "grants"; }

/// Takes the controller's key off the machines that outlive jobs. Returns what went wrong.
Strings withdraw_key(const Layout& layout) {
  Strings problems;
  if (!fs::exists(grants_dir(layout))) return problems;
  const auto attempt = [&](const std::function<void()>& work) {
    try {
      work();
    } catch (const Error& error) {
      problems.push_back(error.what());
    }
  };
  // Two grants may share a host, so all log in before any takes the key away.
  std::vector<std::unique_ptr<Cluster>> clusters;
  for (const auto& entry : fs::directory_iterator(grants_dir(layout))) {
    attempt([&] {
      Json file = load_json(entry).at("file");
      file["auth"]["ssh_private_key"] = layout.key();
      clusters.push_back(open_file(parse_cluster_file(file.dump(), entry, rules_from({}))));
      clusters.back()->list();
    });
  }
  for (const auto& cluster : clusters) attempt([&] { cluster->provider().authorize(""); });
  return problems;
}

}  // namespace

Json answer(const Layout& layout, const Json& request) {
  const std::string verb = request.at("do");
  // A launch settles first. On a host that outlives the controller, it may still be connected after
  // `controller down`, and nothing would run the job.
  const bool follows_settling = verb == "key" || verb == "granted" || verb == "accept";
  if (follows_settling && !fs::exists(layout.self())) {
    throw Error("the controller has been removed meanwhile",
                "no job was launched; launch it again");
  }
  Store store(layout.dir);
  if (verb == "queue") return {{"jobs", store.all()}};
  if (verb == "cancel") return {{"jobs", cancel(store, request)}};
  if (verb == "key") return {{"key", controller_key(layout)}};
  if (verb == "accept") {
    return {{"jobs", accept(layout, request.at("order"), request.at("members"),
                            request.at("bundle").get<std::string>())}};
  }
  if (verb == "retire") {
    const std::vector<Job> active = store.retire(request.value("force", false));
    return {{"jobs", active}, {"problems", active.empty() ? withdraw_key(layout) : Strings()}};
  }

  if (verb == "settle") {
    save_json(layout.self(), request.at("self"));
  } else if (verb == "granted") {
    save_json(grants_dir(layout) / slug(request.at("file").dump()), request);
  } else if (verb == "try") {
    try_plugins(request.at("plugins"));
  } else if (verb == "check") {
    check_order(layout, request.at("order"));
  } else {
    throw Error("the controller's clusterhost does not know the request " + verb,
                "`clusterhost jobs launch` brings it up to date");
  }
  return Json::object();
}

void stream_log(const Layout& layout, const Json& request) {
  Store store(layout.dir);
  std::uintmax_t offset = request.at("offset");
  const auto output = [](std::string_view data) {
    if (!write_all(STDOUT_FILENO, data)) throw Error("the client has left");
  };
  // A client counts what it gets, to know where to read on. One of release 1.0 cannot be set right,
  // so if it is cut off after a gap, it is shown the log's end again.
  const auto on_gap = [&](std::intmax_t bytes) {
    if (request.value("counts_gaps", false))
      write_all(STDERR_FILENO, Json{{"skipped", bytes}}.dump() + "\n");
  };
  std::string shown;
  while (true) {
    const Job job = store.get(request.at("id"));  // Before the log, so that none of that is missed.
    const fs::path path =
        request.at("of_runner") ? layout.runner_log(job.cluster) : layout.output(job.cluster);
    offset = read_output(path, offset, output, on_gap);
    if (const std::string line = sdk::to_text(job) + "\n"; line != shown) {
      write_all(STDERR_FILENO, shown = line);
    }
    // The client holds our input open for as long as it is there.
    if (job.is_over() || request.at("follow") == false || wait_readable(STDIN_FILENO, log_period))
      return;
  }
}

}  // namespace clusterhost::jobs
