#pragma once

#include <set>

#include "transport/ssh.hpp"

namespace clusterhost {

class KeeperClient;

/// An open connection, and how it was made.
struct SshConnection {
  TransportPtr transport;
  SshTarget target;
  SshSettings settings;
  HostKeys keys;
  bool indirect = false;  ///< It goes through the gateway that `connect` was given.
};
using SshConnectionPtr = std::shared_ptr<const SshConnection>;

/// One connection to each machine, logged in as the cluster file's `auth` says.
class SshPool {
 public:
  /// The stored host keys of the nodes in `forget` are dropped at the next login to each.
  explicit SshPool(Auth auth, std::set<std::string> forget = {});

  ~SshPool();

  /// From now on connections outlive this command by `time`, and earlier commands' are used.
  void keep_connections(const std::string& cluster, Duration time);
  /// The same for hops, whose connections all of the user's clusters share.
  void keep_hops(Duration time);
  /// Which machines are hops: those where prefixes run, also those of `run_ssh`, or all.
  enum class Hops { of_prefixes, of_provider, all };
  void set_hops(Hops hops) { hops_ = hops; }
  /// For the logins from now on.
  void set_auth(Auth auth) { auth_ = std::move(auth); }
  /// The key to use where neither the file nor the provider names one.
  void set_default_key(fs::path key) { default_key_ = std::move(key); }

  /// A way in for a machine that cannot be reached directly.
  struct Gateway {
    std::function<TransportPtr()> connect;
    std::string host;   ///< The machine's address as the gateway knows it, if that differs.
    bool only = false;  ///< The address means nothing from here, so it is not tried directly.
  };
  /// A hop is a machine, such as a login node, where a provider's commands run for many nodes.
  enum class Role { node, hop };
  /// Returns the open connection if there is one. Throws ConnectionError.
  SshConnectionPtr connect(const sdk::SshEndpoint& endpoint, const HostIdentity& identity,
                           const Gateway& gateway, Role role = Role::node);
  /// Connects, and runs a script that changes nothing, and so may be sent twice.
  Output look(const sdk::SshEndpoint& endpoint, const HostIdentity& identity,
              const Gateway& gateway, const std::string& script);
  /// The next `connect` logs in afresh. Tasks that hold this connection keep it.
  void retire(const SshConnectionPtr& connection);

  /// The plugins' "run_ssh" service. Scripts that `only_look` may be sent twice.
  std::vector<sdk::SshResult> run_ssh(const std::vector<sdk::SshCommand>& commands,
                                      bool only_look = false);
  /// That service passes over a machine for a minute after a time-out. This makes it try again.
  void retry_silent() { silent_.clear(); }

  std::vector<SshConnectionPtr> connections() const;
  /// The open connection to a hop, if there is one.
  SshConnectionPtr hop() const;
  /// The jump hosts' connections, outermost first.
  std::vector<SshConnectionPtr> jump_hosts(Role of = Role::node);

 private:
  struct Entry {
    Semaphore turn;
    SshConnectionPtr connection;
    std::optional<ConnectionError> failure;
    Clock::time_point failed_at;
  };

  SshConnectionPtr cached(const std::string& key, const std::function<SshConnectionPtr()>& make);
  SshConnectionPtr reach(SshTarget target, const Gateway& gateway);
  SshTarget target_for(const sdk::SshEndpoint& endpoint, const HostIdentity& identity) const;
  enum class Way { direct, indirect, kept_unchecked };
  SshConnectionPtr dial(SshTarget target, Way way = Way::direct);
  std::optional<Output> look_on_kept(const SshTarget& target, const std::string& script);
  sdk::SshResult run_one(const sdk::SshCommand& command, bool only_looks);
  void close_idle();

  Auth auth_;
  fs::path default_key_;
  std::set<std::string> forget_;
  std::unique_ptr<KeeperClient> keeper_;
  std::unique_ptr<KeeperClient> hops_keeper_;
  Hops hops_ = Hops::of_prefixes;
  std::map<std::string, Entry> entries_;
  /// Machines that have timed out: until when they are not tried again, and why.
  std::map<std::string, std::pair<Clock::time_point, std::string>> silent_;
  bool gateway_needed_ = false;
};

}  // namespace clusterhost
