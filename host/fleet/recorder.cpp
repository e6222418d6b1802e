#include "fleet/recorder.hpp"

#include <algorithm>

#include "config/settings.hpp"
#include "fleet/owner.hpp"
#include "fleet/saved_copy.hpp"
#include "support/digest.hpp"
#include "support/log.hpp"

namespace clusterhost {
namespace {

constexpr std::size_t most_marks = 4;
constexpr std::size_t most_credentials = 8;
constexpr Duration time_to_appear = 5min;

std::int64_t now_ms() {
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  return std::chrono::duration_cast<Duration>(now).count();
}

std::string new_id() { return random_token().substr(0, 6); }

bool has(const Strings& list, const std::string& item) {
  return std::ranges::count(list, item) > 0;
}

Strings marks_of(const std::vector<Node>& nodes) {
  Strings marks;
  for (const Node& node : nodes) {
    const std::string& life = tag_of(node, tag::life);
    const std::string mark = life.empty() ? instance_of(node) : life;
    if (!is_unknown_host(node) && marks.size() < most_marks && !has(marks, mark))
      marks.push_back(mark);
  }
  return marks;
}

bool share_a_mark(const Strings& some, const Strings& others) {
  return std::ranges::find_first_of(some, others) != some.end();
}

/// Listings have the head first.
std::string owner_of(const std::vector<Node>& nodes) {
  for (const Node& node : nodes) {
    if (!tag_of(node, tag::owner).empty()) return tag_of(node, tag::owner);
  }
  return {};
}

/// Empty for one that cannot be read again, such as standard input.
fs::path lasting_path(const std::string& name) {
  std::error_code none;
  const fs::path path = fs::absolute(name, none);
  const bool is_stream = name == "/dev/stdin" || name.starts_with("/dev/fd/") ||
                         name.starts_with("/proc/") || !fs::is_regular_file(path, none);
  return is_stream ? fs::path() : fs::canonical(path.parent_path(), none) / path.filename();
}

}  // namespace

Recorder& Recorder::attach(Cluster& cluster, const ClusterFile& file, const Role& role) {
  cluster.recorder = std::make_shared<Recorder>(cluster, file, role);
  cluster.inventory().before_launch = [&cluster] { cluster.recorder->note_launch(); };
  return *cluster.recorder;
}

Recorder::Recorder(Cluster& cluster, const ClusterFile& file, const Role& role)
    : cluster_(cluster), named_(file.record) {
  const sdk::Description& provider = cluster.provider().description();
  SavedCopy copy = make_saved_copy(file);
  file_credentials_ = copy.credentials();
  credentials_ = file_credentials_ + digest_of_credentials(provider);
  if (!file.spec.why_saved_copy.empty()) {
    draft_ = *named_;
    return;
  }
  const fs::path& plugin = cluster.provider().process().manifest().path;
  const std::string local_dir = cluster.local_dir();
  draft_ = {.id = new_id(),
            .name = file.spec.name,
            .provider = file.spec.provider_type,
            .owner = own_name(),
            .since = time(nullptr),
            .file = role.is_controller ? fs::path() : lasting_path(file.name),
            .overrides = file.overrides,
            .plugin = plugin,
            .is_plugin_given = std::ranges::count(file.plugins, plugin, plain_path) > 0,
            .local_dir = local_dir.substr(local_dir.rfind('-')),
            .copy = copy.file,
            .address = copy.address(),
            .is_controller = role.is_controller,
            .controller = role.controller};
  std::error_code none;
  if (draft_.overrides.directory.empty()) draft_.overrides.directory = fs::current_path(none);
  for (const auto& [path, value] : copy.withheld) draft_.withheld.push_back(path);
  for (const auto& name : provider.credential_variables) {
    if (!environment(name.c_str()).empty()) draft_.variables.push_back(name);
  }
}

// The answer is a convenience, so it holds nothing up for long and fails nothing.
const std::string& Recorder::place() {
  const Semaphore::Slot turn(locating_);
  try {
    const Deadline deadline(5s, "it took too long");
    if (!place_) place_ = cluster_.provider().locate();
  } catch (const Error& error) {
    log::debug("the provider cannot tell where the cluster is: {}", error.what());
  }
  return place_ ? *place_ : place_.emplace();
}

bool Recorder::has_same_way_in(const ClusterRecord& record) const {
  return record.address == draft_.address &&
         has(record.credentials, salted_digest(record, credentials_));
}

bool Recorder::is_this(const ClusterRecord& record) {
  if (record.name != draft_.name || record.provider != draft_.provider) return false;
  const bool is_same =
      proven_.contains(record.id) || share_a_mark(record.marks, marks_) ||
      (record.place.empty() || place().empty() ? has_same_way_in(record) : record.place == place());
  if (is_same) proven_.insert(record.id);
  return is_same;
}

bool Recorder::would_show(const ClusterRecord& record) {
  marks_ = marks_of(cluster_.list());
  return is_this(record);
}

// Commands that race may each have written one. The oldest stays.
std::optional<ClusterRecord> Recorder::record() {
  std::vector<ClusterRecord> records = load_records(draft_.name);
  std::erase_if(records, [this](const ClusterRecord& record) { return !is_this(record); });
  if (records.empty()) return std::nullopt;
  if (!marks_.empty()) std::for_each(records.begin() + 1, records.end(), erase_record);
  return records.front();
}

/// `old`, with this file and these credentials in place of its own.
ClusterRecord Recorder::renewed(const ClusterRecord& old) {
  ClusterRecord record = draft_;
  record.id = old.id;
  record.owner = old.owner;
  record.since = old.since;
  record.marks = old.marks;
  record.launched_ms = old.launched_ms;
  record.is_awaited = old.is_awaited;
  record.is_controller = old.is_controller || draft_.is_controller;
  record.controller = old.controller;
  record.is_foreign = false;
  const bool is_as_before = old.address == record.address;
  record.place = is_as_before && !old.place.empty() ? old.place : place();
  record.credentials = is_as_before ? old.credentials : Strings();
  if (!has_same_way_in(record)) record.credentials.push_back(salted_digest(record, credentials_));
  record.withheld_digest = salted_digest(record, file_credentials_);
  proven_.insert(record.id);
  return record;
}

void Recorder::note_launch() {
  const Semaphore::Slot turn(writing_);
  ClusterRecord noted = renewed(record().value_or(draft_));
  noted.launched_ms = now_ms();
  noted.is_awaited = true;
  save_record(noted);
}

void Recorder::note_job(const std::string& cluster_name) {
  ClusterRecord blank = draft_;
  blank.id = new_id();
  ClusterRecord noted = renewed(blank);
  noted.copy["cluster_name"] = noted.name = cluster_name;
  noted.overrides.cluster_name = cluster_name;
  noted.local_dir.clear();
  noted.launched_ms = now_ms();
  save_record(noted);
}

void Recorder::note_applied() {
  const Semaphore::Slot turn(writing_);
  if (const auto old = record()) save_record(renewed(*old));
}

ClusterRecord Recorder::note_discovered(const std::vector<Node>& nodes) {
  marks_ = marks_of(nodes);
  const auto known = record();
  if (known && !known->is_discovered) return *known;
  draft_.searched_file = std::exchange(draft_.file, {});
  draft_.is_discovered = true;
  ClusterRecord noted = renewed(known.value_or(draft_));
  noted.marks = marks_;
  noted.owner = owner_of(nodes);
  noted.is_foreign = noted.owner != own_name();
  save_record(noted);
  return noted;
}

void Recorder::note_nodes(const std::optional<ClusterRecord>& old) {
  const std::string owner = owner_of(cluster_.nodes());
  // Without its record, the jobs that we have on a colleague's controller would pass for orphans.
  const bool is_shared = draft_.is_controller && !usable_settings().controller.name.empty();
  const bool is_ours = owner.empty() || owner == own_name() || is_shared;
  if (!old && !is_ours) return;
  ClusterRecord noted = old.value_or(draft_);
  // A file that was moved, or that turns up for a discovered cluster, is better than none.
  std::error_code none;
  const bool knows_more = !draft_.file.empty() || (draft_.is_controller && noted.is_discovered);
  if (!old || (!named_ && knows_more && !fs::exists(old->file, none))) {
    noted = renewed(noted);
  }
  if (noted.address == draft_.address && !has_same_way_in(noted)) {
    noted.credentials.push_back(salted_digest(noted, credentials_));
    if (noted.credentials.size() > most_credentials)
      noted.credentials.erase(noted.credentials.begin());
  }
  // Somebody else may have made a cluster of this name since ours went.
  const bool is_new_life = !noted.marks.empty() && !share_a_mark(noted.marks, marks_);
  noted.is_foreign = noted.is_discovered
                         ? owner != own_name()
                         : !is_ours && (old.value_or(noted).is_foreign || is_new_life);
  new_owner_ = named_ && noted.is_foreign && !noted.is_discovered ? owner : "";
  noted.marks = marks_;
  noted.owner = owner;
  noted.is_awaited = false;
  save_record(noted);
}

/// Whether the last listing, although empty, leaves room for nodes.
bool Recorder::may_yet_appear(const ClusterRecord& record) const {
  const Duration age(now_ms() - record.launched_ms);
  const auto is_within = [&](auto limit) { return age > -1s && age <= limit; };
  // A journal shows a launch's nodes until a listing does, if it was told their ids.
  const bool is_in_journal = cluster_.can().ids_at_launch && record.local_dir == draft_.local_dir;
  return is_within(Clock::now() - cluster_.listed_at()) || cluster_.inventory().has_open_launch() ||
         cluster_.provider().has_doubted_listing() ||
         (record.is_awaited && !is_in_journal && is_within(time_to_appear));
}

void Recorder::note_listing(Scope scope) {
  const Semaphore::Slot turn(writing_);
  marks_ = marks_of(cluster_.nodes());
  if (named_ && !is_this(*named_)) throw elsewhere(*named_);
  const auto old = record();
  if (!marks_.empty()) return note_nodes(old);
  new_owner_.clear();
  const bool is_whole = scope == Scope::all || !cluster_.can().reuses_machines;
  if (!old || !is_whole || !cluster_.nodes().empty() || may_yet_appear(*old)) return;
  // A job waits without nodes for as long as its controller lives.
  if (!old->controller.empty() && !load_records(old->controller).empty()) return;
  erase_record(*old);
  draft_.id = old->id;  // A head that is being replaced is back in a moment.
  draft_.since = time(nullptr);
}

void Recorder::require_named() {
  if (named_ && !has_same_way_in(*named_)) cluster_.list(Scope::head);
}

Error Recorder::elsewhere(const ClusterRecord& record) {
  const std::string forget =
      fmt::format("if the cluster is gone, run `clusterhost list --forget {}`", record.handle());
  if (!record.place.empty() && !place().empty()) {
    return Error(fmt::format("the cluster {} is in {}, but your environment now leads to {}",
                             record.name, record.place, place()),
                 "change back to that account, profile or context; " + forget);
  }
  Strings clues = record.variables;
  for (const Strings& path : record.withheld) {
    if (is_way_in(path)) clues.push_back(join(path, "."));
  }
  return Error(fmt::format("the cluster {} was last seen with other credentials, and these do not "
                           "show it",
                           record.name),
               fmt::format("use the former ones{}; {}",
                           clues.empty() ? "" : " (" + join(clues, ", ") + ")", forget));
}

}  // namespace clusterhost
