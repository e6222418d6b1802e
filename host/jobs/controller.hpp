// The controller, as a client sees it.
#pragma once

#include "bundle/service.hpp"
#include "jobs/remembered_jobs.hpp"
#include "jobs/site.hpp"
#include "jobs/store.hpp"

namespace clusterhost::jobs {

/// The controller heard the request and did not do it, as opposed to an unknown outcome.
class Refusal : public Error {
 public:
  using Error::Error;
};

/// Where this computer last saw the controller of this name.
std::optional<Site> saved_site(const std::string& name);

class Controller {
 public:
  /// Looks where this computer last saw it, and then where the preferences put it. Changes nothing.
  explicit Controller(Preferences preferences);
  Controller(Controller&&) = delete;

  const Preferences& preferences() const { return preferences_; }
  /// Nothing if there is no controller.
  std::optional<Node> head() const { return cluster_ ? cluster_->head() : std::nullopt; }
  /// Of the controller or, if there is none, of the one that `create` would make.
  const Site& site() const { return site_.value(); }
  Cluster& cluster() { return *cluster_; }

  void create(const Size& size);
  /// Starts it if it is stopped, and keeps it from stopping itself while this object lives.
  void visit();
  /// Like `visit`, but does not start the controller. False if it is stopping itself.
  bool peek();
  /// Terminates it, and removes what was made for it. See RemovalGate::Authority.
  void remove(bool takes_over = false);
  /// When there is no controller: removes what was made for one that this computer knew of.
  void remove_traces();

  // Call `visit` or `peek` before any of these.

  /// A released host still lets us in. But no command would find what we start there, and what we
  /// end there may be the next controller's.
  void require_still_there();
  /// Sends this program and the job's plugins, with the settings, and starts the service on them.
  Bundle equip(const std::vector<Manifest>& job_plugins);
  /// False if no job was ever handed to it, or it was cut short while being made.
  bool is_equipped() const { return is_equipped_; }
  const Layout& layout() const { return layout_; }
  Transport& host() { return *host_; }
  /// See `answer` in requests.hpp.
  Json ask(const Json& request);
  std::vector<Job> queue();

  struct LogRequest {
    const Job& job;
    bool follow = false;
    bool of_runner = false;
    Sink output;
    std::function<void(const Job&)> on_state;
    /// Failed connections in a row. The pause between them grows to half a minute.
    int most_tries = 10;
  };
  /// Returns the job as last seen. Carries on after a broken connection.
  Job read_log(const LogRequest& request);

  RememberedJobs& remembered() { return remembered_; }
  /// When there is no controller: warns of each remembered job cluster that may still have nodes.
  void report_orphans();

 private:
  bool look(const Site& site);
  void save_site() const;
  void require_same(const Node& node);
  void converge(const Size& size, bool is_new);
  std::string command(const char* verb) const;

  Preferences preferences_;
  fs::path record_dir_;
  RememberedJobs remembered_;
  std::optional<Site> site_;
  std::optional<Site> last_site_;  ///< Where it was, if it is not found there or anywhere.
  std::unique_ptr<Cluster> cluster_;
  std::string instance_;  ///< Of the head that was first visited.
  TransportPtr host_;
  Layout layout_;
  std::string program_;  ///< Bash for the program that answers.
  bool is_equipped_ = false;
  std::unique_ptr<Tasks> presence_;
};

}  // namespace clusterhost::jobs
