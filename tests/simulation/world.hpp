// The users' computers and the head, which run the real commands on a simulated cloud.
#pragma once

#include "chance.hpp"
#include "edition.hpp"
#include "fleet/cluster.hpp"
#include "referee.hpp"

namespace clusterhost::simulation {

class World {
 protected:
  using Verb = Run::Verb;

  static constexpr int the_head = 2;  ///< As a computer, beside the users' 0 and 1.

  struct Computer {
    Run run;
    bool succeeded = false;
    Clock::time_point wakes_at;
    Tasks command;

    bool is_suspended() const { return Clock::now() < wakes_at; }
    void await_waking() const {
      while (is_suspended()) sleep_for(std::chrono::ceil<Duration>(wakes_at - Clock::now()));
    }
  };

  World(fs::path dir, int users) : users_(users), dir_(std::move(dir)) {}

  const ClusterFile& current_file() const { return file_of(edition_, markets_); }
  bool carry_out(int user, const Run& run);
  /// From this moment the process has no effect on the world, as after SIGKILL.
  void crash(int index);
  void begin(int user, const Run& asked);
  void start_autoscaler(const ClusterFile& file, Machine& head);
  /// The autoscaler goes with its head, and nobody can read its journal.
  void lose(const Machine& machine);
  std::string owner_of(int computer) const;

  const int users_;
  const bool autoscales_ = percent(40);
  std::unique_ptr<Cloud> cloud_ = Cloud::choose();
  const sdk::Capabilities& can_ = cloud_->can;
  Referee referee_{*cloud_};
  bool has_two_names_ = false;
  Edition edition_{};
  Markets markets_;
  Json waiting_ = Json::array();
  bool all_idle_ = false;
  const ClusterFile* autoscaler_file_ = nullptr;
  Machine* autoscaler_host_ = nullptr;
  std::array<Computer, 3> computers_;

 private:
  void spawn(int index, const Run& asked, const ClusterFile& file, std::function<void()> body);
  void up(Cluster& cluster, const ClusterFile& file, const Run& run);
  void down(Cluster& cluster, Run& run);
  void stop_autoscaler(const Run& run, const Machine& head);
  std::string demand();
  Json call_provider(Computer& computer, const std::string& method, const Json& request);
  TransportPtr connect(Computer& computer, const NodeId& id);
  std::unique_ptr<Cluster> open(int index, const ClusterFile& file);

  fs::path dir_;
  int runs_ = 0;
};

}  // namespace clusterhost::simulation
