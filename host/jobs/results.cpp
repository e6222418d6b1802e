#include "jobs/results.hpp"

#include "jobs/output_copy.hpp"
#include "jobs/saved_results.hpp"
#include "jobs/scripts.hpp"
#include "node/container.hpp"
#include "node/shell.hpp"
#include "support/log.hpp"

namespace clusterhost::jobs {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Share, node, outputs)

struct Results::Rank {
  std::size_t number = 0;
  Share share;
  std::map<std::size_t, RemoteOutput> found;  ///< Those of its outputs that the node has.
  std::uintmax_t bytes = 0;                   ///< Of those, roughly.
  std::string problem;
};

namespace {

/// Files of the controller's own fail in the standard library's way.
std::string problem_of(const std::function<void()>& work) {
  try {
    work();
  } catch (const Error& error) {
    return error.what();
  } catch (const fs::filesystem_error& error) {
    errno = error.code().value();
    return system_failure("cannot write on the controller").what();
  }
  return "";
}

void link_copy(const fs::path& from, const fs::path& to) {
  using enum fs::copy_options;
  fs::create_directories(to.parent_path());
  fs::copy(from, to, recursive | copy_symlinks | create_hard_links);
}

Error loss_of(const Cluster& cluster, const NodeId& id) {
  return Error(cluster.can().reuses_machines
                   ? fmt::format("the host {} has been released, and may still have the files", id)
                   : fmt::format("the node {} is lost", id));
}

}  // namespace

Results::Results(const Layout& layout, Store& store, Cluster& cluster, const Outputs& outputs,
                 const Job& job)
    : layout_(layout),
      store_(store),
      cluster_(cluster),
      outputs_(outputs),
      job_id_(job.id),
      paths_(output_paths(outputs, job)),
      dir_(layout.results(job.cluster)) {}

void Results::place(const std::vector<Node>& ranks) {
  if (paths_.empty()) return;
  leave();
  const Deadline deadline(1h, "restoring the job's results takes over an hour");
  save_json(placement_file(), {{"ranks", place_outputs(layout_, store_, cluster_, paths_, ranks)}});
}

bool Results::is_placed() const { return !paths_.empty() && fs::exists(placement_file()); }

void Results::leave() {
  std::error_code ignored;
  if (!paths_.empty()) fs::remove(placement_file(), ignored);
}

void Results::keep_saving() {
  while (!paths_.empty()) {
    sleep_for(std::chrono::seconds(outputs_.interval_seconds));
    save({.in_all = 1h, .patience = 0s});
  }
}

std::string Results::save(const Limits& limits) {
  if (paths_.empty()) return "";
  std::vector<Rank> ranks;
  std::string problem = problem_of([&] { save_ranks(ranks = placed_ranks(), limits); });
  for (const Rank& rank : ranks) {
    if (problem.empty() && !rank.problem.empty())
      problem = fmt::format("rank {}: {}", rank.number, rank.problem);
  }
  problem = abbreviate(problem, 400);
  if (!problem.empty()) log::warning("the results are not all saved: {}", problem);
  latest_ = {.last = problem.empty() ? std::time(nullptr) : 0, .problem = problem};
  enter_latest_save();
  return problem;
}

void Results::enter_latest_save() {
  if (!latest_) return;
  const Saves latest = *latest_;
  problem_of([&] {
    store_.update(job_id_, [&](Job& job) {
      job.saves.problem = latest.problem;
      if (latest.problem.empty()) job.saves.last = latest.last;
    });
    latest_.reset();
  });
}

std::string Results::missing_remark() const {
  Strings missing;
  std::error_code none;
  for (const OutputPath& path : paths_) {
    bool is_saved = false;
    for (const auto& rank : fs::directory_iterator(dir_, none))
      is_saved = is_saved || fs::exists(SavedResults(rank).files() / path.name, none);
    if (!is_saved) missing.push_back(path.on_node);
  }
  return missing.empty() ? "" : "; no results were found at " + join(missing, ", ");
}

std::vector<Results::Rank> Results::placed_ranks() const {
  const Json placement = load_json(placement_file());
  if (placement.is_null())
    throw Error("the job's nodes were released before its results could be saved");
  std::vector<Rank> ranks;
  for (const Json& share : placement.at("ranks"))
    ranks.push_back({.number = ranks.size(), .share = share.get<Share>()});
  std::erase_if(ranks, [](const Rank& rank) { return rank.share.outputs.empty(); });
  return ranks;
}

void Results::save_ranks(std::vector<Rank>& ranks, const Limits& limits) {
  const auto start = Clock::now();
  // Each rank goes at its own pace, so one that is silent costs the others nothing.
  const auto save_rank = [&](Rank& rank) {
    const auto left = std::chrono::ceil<Duration>(start + limits.in_all - Clock::now());
    const Deadline deadline(left,
                            fmt::format("the save took over {} minutes", limits.in_all / 1min));
    for (int tries = 1;; ++tries) {
      try {
        if (!cluster_.find(rank.share.node)) cluster_.list();
        survey(rank);
        std::uintmax_t bytes = 0;
        for (const Rank& each : ranks) bytes += each.bytes;
        require_room(bytes);
        return pull(rank, ranks);
      } catch (const Error& error) {
        const bool is_silent = is_cut_off(error) || dynamic_cast<const TimedOut*>(&error);
        if ((!is_silent && tries > 1) || Clock::now() - start >= limits.patience) throw;
      }
      sleep_for(back_off(tries, 500ms, 10s));
      problem_of([&] { cluster_.list(); });  // It may show that the node is lost.
    }
  };
  run_concurrently(ranks.size(), 16, [&](std::size_t i) {
    ranks[i].problem = problem_of([&] { save_rank(ranks[i]); });
  });
}

void Results::survey(Rank& rank) {
  const Node* listed = cluster_.find(rank.share.node);
  if (!listed || (listed->state != State::running && listed->state != State::unreachable))
    throw loss_of(cluster_, rank.share.node);
  const Node node = *listed;
  ScriptCall call{scripts::find_outputs, {placement_mark(cluster_, node)}};
  for (const std::size_t output : rank.share.outputs)
    call.arguments.push_back(paths_.at(output).on_node);
  TransportPtr place;
  {
    const Deadline deadline(30s, label_of(node) + " does not answer");
    place = workplace(cluster_, node);
  }
  auto said = parse_answers(place->check("look at the outputs on " + label_of(node), call));
  if (said["output"].size() != rank.share.outputs.size())
    throw Error(label_of(node) + " does not say which outputs it has");
  rank.found.clear();
  rank.bytes = 0;
  for (std::size_t i = 0; i < rank.share.outputs.size(); ++i) {
    const std::string& line = said["output"][i];
    if (line.starts_with("none")) continue;
    rank.bytes += std::strtoull(line.c_str() + line.find(' ') + 1, nullptr, 10);
    rank.found[rank.share.outputs[i]] = {place, said.contains("rsync"), line.substr(line.find('/')),
                                         line.starts_with("directory")};
  }
}

void Results::pull(Rank& rank, const std::vector<Rank>& all) {
  if (rank.found.empty()) return;
  SavedResults saved(dir_, rank.number);
  const auto fill = [&](const fs::path& files) {
    for (std::size_t output = 0; output < paths_.size(); ++output) {
      const fs::path& name = paths_[output].name;
      if (rank.found.contains(output)) {
        copy_from_node(rank.found.at(output), files / name, saved.files() / name);
      } else if (saved.type_of(name) != fs::file_type::not_found) {
        link_copy(saved.files() / name, files / name);  // The job may be about to write it anew.
      }
    }
    if (!cluster_.can().reuses_machines) return;
    // The job's cluster may have ended itself meanwhile, and then the files may be the next job's.
    const Node* node = cluster_.find(rank.share.node);
    if (!node) throw loss_of(cluster_, rank.share.node);
    rank.found.begin()->second.place->check(
        "save from " + label_of(*node),
        ScriptCall{scripts::find_outputs, {placement_mark(cluster_, *node)}});
  };
  saved.replace(fill, [&](std::uintmax_t bytes) {
    for (const Rank& other : all) {
      if (other.number != rank.number) bytes += SavedResults(dir_, other.number).bytes();
    }
    require_room(bytes);
  });
}

void Results::require_room(std::uintmax_t bytes) const {
  if (bytes <= outputs_.most_bytes) return;
  throw Error(fmt::format("they are {:.1f} MB, and --output-limit allows {:g} MB", bytes / 1e6,
                          outputs_.most_bytes / 1e6));
}

}  // namespace clusterhost::jobs
