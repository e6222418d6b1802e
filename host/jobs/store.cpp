#include "jobs/store.hpp"

#include <sqlite3.h>

#include <clusterhost/wire.hpp>

#include "jobs/note.hpp"
#include "support/error.hpp"

namespace clusterhost::jobs {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Saves, is_wanted, last, problem)

namespace {

constexpr const char* schema_version = "1";
constexpr const char* retirement = "retired";
/// Release 1.0 writes back only the fields that it knows, of which only `nodes` is an object.
constexpr const char* keep_later_fields =
    "CREATE TRIGGER IF NOT EXISTS keep_later_fields AFTER UPDATE OF job ON jobs "
    "WHEN json_type(NEW.job, '$.command') IS NULL BEGIN UPDATE jobs "
    "SET job = json_patch(json_remove(OLD.job, '$.nodes'), NEW.job) WHERE id = NEW.id; END";

Json ending_note(const Job& job) {
  Json note{{"state", job.state},
            {"outcome", job.outcome},
            {"reason", job.reason.substr(0, Note::size / 4)},
            {"exit_status", job.exit_status},
            {"ended", job.ended},
            {"failures", job.failures},
            {"saves", job.saves},
            {"silent_hosts", job.silent_hosts}};
  for (const char* spared : {"failures", "silent_hosts", "saves"}) {
    if (sdk::to_text(note).size() > Note::size) note.erase(spared);
  }
  return note;
}

void keep_time(Job& job) {
  if (job.command.empty()) return;
  const std::time_t now = job.is_over() ? job.ended : std::time(nullptr);
  job.usage.set_running(job.state == state::running && job.outcome.empty(), now);
  if (job.is_over()) job.usage.set_nodes({}, now);
}

}  // namespace

#define JOB_FIELDS                                                                       \
  id, name, cluster, state, reason, outcome, exit_status, attempt, recoveries, restarts, \
      submitted, ended, output_start, nodes, lost_zones
#define WRITE_FIELD(field) json[#field] = job.field;
#define READ_FIELD(field) json.at(#field).get_to(job.field);

#define LATER_FIELDS                                                                              \
  deadline, is_adrift, unguarded, command, sweep, first_of_sweep, variation, usage, saves, ranks, \
      silent_hosts, itinerary, owner
#define READ_IF_THERE(field) \
  if (json.contains(#field)) READ_FIELD(field)

void to_json(Json& json, const Job& job) {
  NLOHMANN_JSON_PASTE(WRITE_FIELD, LATER_FIELDS)
  NLOHMANN_JSON_PASTE(WRITE_FIELD, JOB_FIELDS)
  json["failures"] = job.failures;
}

void from_json(const Json& json, Job& job) {
  NLOHMANN_JSON_PASTE(READ_IF_THERE, LATER_FIELDS)
  NLOHMANN_JSON_PASTE(READ_FIELD, JOB_FIELDS)
  job.failures = json.value("failures", Json::array());  // Older records have none.
}

std::string Job::label() const { return fmt::format("job {} ({})", id, name); }

Store::Store(const fs::path& controller_dir)
    : path_(controller_dir / "jobs.sqlite"), database_(nullptr, sqlite3_close) {
  make_private_dir(controller_dir);
  sqlite3* opened = nullptr;
  sqlite3_open(path_.c_str(), &opened);  // A failure shows in the first query.
  database_.reset(opened);
  sqlite3_busy_timeout(opened, 60'000);
  // Not WAL, which fails on network file systems. EXTRA makes a commit outlast a power cut.
  query("PRAGMA synchronous = EXTRA");
  const auto version = [&] { return query("PRAGMA user_version").at(0); };
  if (version() == "0") {
    transaction([&] {
      query(
          "CREATE TABLE IF NOT EXISTS jobs (id INTEGER PRIMARY KEY AUTOINCREMENT, "
          "over INTEGER NOT NULL DEFAULT 0, job TEXT NOT NULL)");
      query("CREATE INDEX IF NOT EXISTS unfinished ON jobs (over)");
      query("CREATE TABLE IF NOT EXISTS retired (at TEXT)");
      query(fmt::format("PRAGMA user_version = {}", schema_version));
    });
  }
  if (version() == schema_version) return;
  throw Error(fmt::format("{} has schema version {}, and this clusterhost knows version {}",
                          path_.string(), version(), schema_version),
              "use the clusterhost that made the controller, or a later one");
}

Strings Store::query(const std::string& sql, const Strings& values) {
  sqlite3_stmt* prepared = nullptr;
  int status = sqlite3_prepare_v2(database_.get(), sql.c_str(), -1, &prepared, nullptr);
  const std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> owner(prepared, sqlite3_finalize);
  for (int i = 0; status == SQLITE_OK && i < std::ssize(values); ++i) {
    status = sqlite3_bind_text(prepared, i + 1, values[i].c_str(), -1, nullptr);
  }
  Strings rows;
  if (status == SQLITE_OK) {
    while ((status = sqlite3_step(prepared)) == SQLITE_ROW) {
      rows.emplace_back(reinterpret_cast<const char*>(sqlite3_column_text(prepared, 0)));
    }
  }
  if (status == SQLITE_DONE) return rows;
  throw Error(fmt::format("cannot use {}: {}", path_.string(), sqlite3_errmsg(database_.get())),
              "check the controller's disk");
}

void Store::transaction(const std::function<void()>& work) {
  query("BEGIN IMMEDIATE");
  try {
    work();
    query("COMMIT");
  } catch (...) {
    sqlite3_exec(database_.get(), "ROLLBACK", nullptr, nullptr, nullptr);
    throw;
  }
}

std::vector<Job> Store::select(const std::string& condition) {
  std::vector<Job> jobs;
  for (const auto& row :
       query("SELECT json_set(job, '$.id', id) FROM jobs WHERE " + condition + " ORDER BY id")) {
    Json job = Json::parse(row);
    if (job.at("state") != job.at("outcome")) {
      // An older runner knows no notes, and may have come to another end.
      const Json note = Note(path_.parent_path(), job.at("cluster")).read();
      const std::string outcome = job.at("outcome");
      if (note.is_object() && (outcome.empty() || note.at("outcome") == outcome)) job.update(note);
    }
    jobs.push_back(job);
  }
  return jobs;
}

std::vector<Job> Store::add_all(std::vector<Job> jobs) {
  const Note retired(path_.parent_path(), retirement);
  retired.reserve();
  for (const Job& job : jobs) Note(path_.parent_path(), job.cluster).reserve();
  transaction([&] {
    if (!query("SELECT at FROM retired").empty() || !retired.read().is_null()) {
      throw Error("the controller is being removed",
                  "finish that with `clusterhost controller down`, and launch the job again");
    }
    query(keep_later_fields);
    for (Job& job : jobs) {
      job.id = std::stoi(
          query("INSERT INTO jobs (job) VALUES (?) RETURNING id", {sdk::to_text(job)}).at(0));
    }
  });
  return jobs;
}

Job Store::get(int id) {
  const auto found = select(fmt::format("id = {}", id));
  if (!found.empty()) return found.front();
  throw Error(fmt::format("there is no job {}", id), "see `clusterhost jobs queue`");
}

std::vector<Job> Store::all() { return select("true"); }

std::vector<Job> Store::unfinished() {
  std::vector<Job> jobs = select("over = 0");
  std::erase_if(jobs, [](const Job& job) { return job.is_over(); });
  return jobs;
}

Job Store::update(int id, const std::function<void(Job&)>& change) {
  Job job;
  try {
    transaction([&] {
      job = get(id);
      change(job);
      keep_time(job);
      query("UPDATE jobs SET over = ?, job = ? WHERE id = ?",
            {job.is_over() ? "1" : "0", sdk::to_text(job), std::to_string(id)});
      // A note must not hide what is newer.
      const Note note(path_.parent_path(), job.cluster);
      if (!job.outcome.empty() && !note.read().is_null()) note.write(ending_note(job));
    });
  } catch (const Error&) {
    bool is_kept = false;
    transaction([&] {  // Only for its lock, which takes no room.
      job = get(id);
      const Json before = ending_note(job);
      change(job);
      is_kept =
          !job.outcome.empty() && (ending_note(job) == before ||
                                   Note(path_.parent_path(), job.cluster).write(ending_note(job)));
    });
    if (!is_kept) throw;
    return job;
  }
  if (job.is_over()) Note(path_.parent_path(), job.cluster).remove();
  return job;
}

void Store::take_in_notes() {
  for (const Job& job : select("over = 0")) {
    if (!job.outcome.empty()) update(job.id, [](Job&) {});
  }
}

std::vector<Job> Store::retire(bool force) {
  std::vector<Job> active;
  const auto retire_by = [&](const std::function<void()>& mark) {
    transaction([&] {
      active = unfinished();
      std::erase_if(active, [&](const Job& job) { return !job.holds_controller(force); });
      if (active.empty()) mark();
    });
  };
  try {
    retire_by([&] { query("INSERT INTO retired VALUES (datetime())"); });
  } catch (const Error&) {
    // Where not even this can be written, neither can a new job.
    retire_by([&] { Note(path_.parent_path(), retirement).write(Json::object()); });
  }
  return active;
}

}  // namespace clusterhost::jobs
