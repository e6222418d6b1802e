// The controller's record of its jobs.
#pragma once

#include <clusterhost/types.hpp>
#include <functional>
#include <memory>
#include <optional>

#include "jobs/itinerary.hpp"
#include "jobs/usage.hpp"
#include "support/files.hpp"
#include "support/text.hpp"

struct sqlite3;

namespace clusterhost::jobs {

using sdk::Json;

namespace state {
inline constexpr const char* pending = "pending";
inline constexpr const char* starting = "starting";
inline constexpr const char* running = "running";
inline constexpr const char* recovering = "recovering";
inline constexpr const char* cancelling = "cancelling";
inline constexpr const char* succeeded = "succeeded";
inline constexpr const char* failed = "failed";
inline constexpr const char* cancelled = "cancelled";
}  // namespace state

/// The state of a job's saved results.
struct Saves {
  bool is_wanted = false;
  std::time_t last = 0;  ///< When the results of all ranks were last saved.
  std::string problem;   ///< Why the latest save failed, if it did.
};

struct Job {
  int id = 0;
  std::string name;
  std::string cluster;  ///< Also names its directory on the controller.
  std::string state = state::pending;
  std::string reason;
  /// The final state, once it is known. `state` becomes that when the cluster is gone.
  std::string outcome;
  int exit_status = -1;  ///< Of the last attempt, if that exited.
  int attempt = 0;       ///< Counted before the command is started.
  int recoveries = 0;
  int restarts = 0;
  std::time_t submitted = 0;
  std::time_t ended = 0;

  std::uintmax_t output_start = 0;           ///< Where the attempt's part of the log begins.
  std::map<std::string, std::string> nodes;  ///< The attempt's nodes and their zones.
  Strings lost_zones;
  Json failures = Json::array();  ///< Of the nodes, if its cluster did not start.

  std::string command;                           ///< Empty for a job of release 1.0.
  std::string owner;                             ///< Who launched it. Empty as `command` is.
  std::string sweep;                             ///< The name of the sweep that it is part of.
  std::string first_of_sweep;                    ///< The cluster of that sweep's first job.
  std::map<std::string, std::string> variation;  ///< Its values of the sweep's variables.
  Usage usage;
  Saves saves;
  /// The attempt's nodes by rank, if the command runs on all. Empty if it runs on the head alone.
  Strings ranks;

  std::time_t deadline = 0;  ///< From --timeout, or 0.
  /// Its head is silent. The job is shown as recovering, but the attempt may still be running.
  bool is_adrift = false;
  std::string unguarded;  ///< Why its cluster could not end itself, if that is known.
  Strings silent_hosts;   ///< Static hosts that it has given up, and that still hold its claim.
  Itinerary itinerary;

  /// Joins `reason` to why the cluster of a job that has ended could not be removed.
  static constexpr const char* removal_note = "; its cluster is not removed yet: ";

  bool is_over() const { return state == outcome; }
  /// Whether the job keeps `controller down` from going ahead. With `force`, one whose cluster
  /// could not be removed does not.
  bool holds_controller(bool force) const {
    return !is_over() && !(force && contains(reason, removal_note));
  }
  /// "job 3 (train)".
  std::string label() const;
};
void to_json(Json& json, const Job& job);
void from_json(const Json& json, Job& job);

/// The database of jobs. Any number of processes may have it open. A change is on the disk when its
/// call returns.
class Store {
 public:
  explicit Store(const fs::path& controller_dir);

  /// Adds all or none, and gives them their ids. Throws once the controller is retired.
  std::vector<Job> add_all(std::vector<Job> jobs);
  /// Throws if there is none.
  Job get(int id);
  std::vector<Job> all();
  std::vector<Job> unfinished();
  /// Reads, changes and writes the job in one transaction. If the database cannot be written, a job
  /// that has an outcome is kept in a Note, and `change` is called a second time.
  Job update(int id, const std::function<void(Job&)>& change);
  /// Moves such notes into the database, if it can be written by now.
  void take_in_notes();
  /// Returns the jobs that still hold the controller. If there are none, refuses all further jobs.
  std::vector<Job> retire(bool force);

 private:
  /// Returns the first column of each row.
  Strings query(const std::string& sql, const Strings& values = {});
  std::vector<Job> select(const std::string& condition);
  void transaction(const std::function<void()>& work);

  fs::path path_;
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> database_;
};

}  // namespace clusterhost::jobs
