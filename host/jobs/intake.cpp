#include "jobs/intake.hpp"

#include <algorithm>

#include "jobs/durable.hpp"
#include "plugin/discovery.hpp"

namespace clusterhost::jobs {
namespace {

/// The server reads every unfinished job several times a second.
constexpr std::size_t most_command_bytes = 2000;
/// An empty file beside a sweep's mounts. Each job's inputs have a hard link to it.
constexpr const char* use_count = "uses";

void share_mounts(const Layout& layout, const std::vector<Member>& members) {
  const fs::path first = layout.inputs(members.front().cluster);
  if (members.size() == 1 || !fs::exists(first / "mounts")) return;
  const fs::path shared = layout.sweeps() / members.front().cluster;
  write_file(first / use_count, "");
  make_private_dir(shared);
  fs::create_hard_link(first / use_count, shared / use_count);
  fs::rename(first / "mounts", shared / "mounts");
  for (const Member& member : members) {
    const fs::path inputs = layout.inputs(member.cluster);
    if (inputs != first) fs::create_hard_link(first / use_count, inputs / use_count);
    fs::create_directory_symlink(shared / "mounts", inputs / "mounts");
  }
  make_trees_durable({shared});
}

/// As a command would have them. The longest come first, since one may hold another.
Strings spellings_of_secrets(const Variables& variables) {
  Strings spellings;
  for (const auto& [name, variable] : variables) {
    const std::string secret(trim(variable.value.value_or("")));
    if (!variable.is_secret || secret.empty()) continue;
    spellings.push_back(secret);
    if (const std::string quoted = shell_quote(secret); quoted != secret)
      spellings.push_back(quoted.substr(1, quoted.size() - 2));
  }
  std::ranges::sort(spellings, std::greater(), [](const auto& text) { return text.size(); });
  return spellings;
}

/// The user's shell may have put a secret into it.
std::string shown_command(const Order& order) {
  constexpr std::string_view mask = "***";
  std::string text = order.command;
  for (const std::string& secret : spellings_of_secrets(order.variables)) {
    for (std::size_t at = 0; (at = text.find(secret, at)) != std::string::npos; at += mask.size())
      text.replace(at, secret.size(), mask);
  }
  return text.size() > most_command_bytes ? text.substr(0, most_command_bytes) + "..." : text;
}

Job file_order(const Layout& layout, const Order& order, const fs::path& bundle) {
  save_order(layout, order);
  // Its runner may first start when no file can be made.
  write_file(layout.output(order.cluster), "");
  write_file(layout.runner_log(order.cluster), "");
  fs::create_directory_symlink(bundle, layout.bundle(order.cluster));
  Job job{.name = order.name, .cluster = order.cluster, .submitted = std::time(nullptr)};
  job.command = shown_command(order);
  job.owner = order.owner;
  if (order.timeout_s > 0) job.deadline = job.submitted + order.timeout_s;
  job.saves.is_wanted = !order.outputs.paths.empty();
  Strings names;
  for (const Candidate& candidate : order.candidates) names.push_back(candidate.name);
  if (order.fails_over()) job.itinerary = Itinerary::through(names);
  return job;
}

}  // namespace

std::vector<Job> accept(const Layout& layout, const Order& order,
                        const std::vector<Member>& members, const fs::path& bundle) {
  std::vector<Job> jobs;
  for (const Member& member : members) {
    Job job = file_order(layout, order_for(order, member, jobs.size() + 1), bundle);
    if (!member.variation.empty()) {
      job.sweep = order.name;
      job.first_of_sweep = members.front().cluster;
      job.variation = member.variation;
    }
    jobs.push_back(std::move(job));
  }
  share_mounts(layout, members);
  std::vector<fs::path> trees{bundle};
  for (const Member& member : members) trees.push_back(layout.job(member.cluster));
  make_trees_durable(trees);
  for (const auto& file : {layout.key(), layout.self(), layout.dir}) make_durable(file);
  // This process is from that bundle, and so finds the plugins that a runner from it would.
  for (const Plugin& plugin : discover_plugins({})) {
    link_bundle(layout.newest_bundle(plugin.manifest.name), bundle);
    link_bundle(layout.newest_bundle_of_any_release(plugin.manifest.name), bundle);
  }
  return Store(layout.dir).add_all(std::move(jobs));
}

void drop_unused_mounts(const Layout& layout) {
  std::error_code ignored;
  for (const auto& sweep : fs::directory_iterator(layout.sweeps(), ignored)) {
    if (fs::hard_link_count(sweep.path() / use_count, ignored) != 1) continue;
    fs::remove_all(sweep.path() / "mounts", ignored);  // First, in case this is cut short.
    fs::remove_all(sweep, ignored);
  }
}

}  // namespace clusterhost::jobs
