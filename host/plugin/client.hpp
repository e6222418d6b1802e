#pragma once

#include "plugin/process.hpp"

namespace clusterhost {

using NodeIds = std::vector<sdk::NodeId>;

/// Follows a provider's retry hints for one piece of work.
class Retries {
 public:
  using Show = std::function<void(const std::string& message)>;

  Retries() = default;
  /// `show_waiting` takes the log's place for the messages of pending work.
  explicit Retries(Show show_waiting) : show_waiting_(std::move(show_waiting)) {}

  /// How long to wait before the next try, having told the user; nothing if there is to be none.
  std::optional<Duration> after(const sdk::Failure& failure);
  /// `failure` as a final error, with the number of tries if there were several.
  ProviderError give_up(const std::string& provider_type, const sdk::Failure& failure) const;

 private:
  // Tries so far, by the failure's limit of tries, so that one kind of trouble does not use up
  // another's.
  std::map<int, int> faults_;  ///< Since the provider last reported progress.
  std::map<int, int> waits_;
  int tries_ = 0;
  std::string waiting_for_;
  Show show_waiting_;
};

class RemovalGate;
namespace conformance {
class Trial;
}

/// Permission to terminate or stop nodes. Only the removal gate can make one, and `plugin check`
/// for the nodes that it launched itself.
class RemovalPermit {
  friend class ProviderClient;
  friend class RemovalGate;
  friend class conformance::Trial;

  explicit RemovalPermit(std::function<void()> check) : check_(std::move(check)) {}
  std::function<void()> check_;
};

/// The contract's methods, typed and retried. An optional method that the provider does not
/// declare does nothing and returns its neutral answer. Replies are checked: one that is malformed
/// is a PluginFault, and a node outside the filter is dropped.
class ProviderClient {
 public:
  /// Answers calls in the plugin's place.
  using StandIn = std::function<Json(const std::string& method, const Json& request)>;
  /// Called before every try. It throws to stop them.
  using Check = std::function<void()>;

  ProviderClient(Manifest manifest, sdk::Cluster cluster, RunSsh run_ssh, StandIn stand_in = {});

  const sdk::Description& description() const { return description_; }
  const sdk::Capabilities& can() const { return description_.capabilities; }
  PluginProcess& process() { return process_; }
  const std::string& type() const { return process_.cluster().type; }

  std::vector<sdk::Node> list(const sdk::Tags& filter);
  /// Whether a `list` call is in progress.
  bool is_listing() const { return method_ == "list"; }
  /// Whether the plugin has ever warned while it listed. It may say a thing only once.
  bool has_doubted_listing() const { return has_doubted_listing_; }
  sdk::Launched launch(const sdk::LaunchRequest& request, const Check& check = {});
  /// These four retry the nodes that failed, and return the failures that remain.
  sdk::Failures set_tags(const std::vector<sdk::TagChange>& changes);
  sdk::Failures terminate(const NodeIds& ids, const RemovalPermit& permit);
  sdk::Failures stop(const NodeIds& ids, const RemovalPermit& permit);
  sdk::Failures start(const NodeIds& ids);

  std::vector<sdk::Problem> validate(const Json& file);
  sdk::Bootstrapped bootstrap(bool read_only);
  Json head_file(const Json& file);
  sdk::NodeConfigs prepare(const sdk::PrepareRequest& request);
  void cleanup(const sdk::CleanupRequest& request);
  Strings preview(const std::vector<sdk::LaunchRequest>& launches);
  std::vector<sdk::DoctorCheck> doctor(const sdk::DoctorRequest& request);
  std::string locate();
  sdk::Found find(const NodeIds& ids);
  sdk::Discovered discover();
  std::map<sdk::NodeId, std::string> addresses(const NodeIds& ids, sdk::AddressKind kind);
  std::map<sdk::NodeId, sdk::Access> connect(std::vector<sdk::Node> nodes);
  void authorize(const std::string& public_key);
  std::map<std::string, sdk::MachineType> machine_types(const sdk::NodeConfigs& node_configs);
  sdk::Configuration configure(const sdk::ConfigureRequest& request);
  std::vector<sdk::MachineType> offers(const std::string& machine_type = {});
  std::vector<sdk::Offer> offers_for(const sdk::OfferQuery& query);
  std::vector<sdk::Price> prices(const std::vector<sdk::Product>& products);
  std::vector<sdk::ManagedNodeType> node_types();
  bool safe_to_scale();
  /// Not retried: the round has to be made again.
  void commit();

  /// If set, it gets the messages of pending work, in place of the log.
  Retries::Show show_waiting;

 private:
  Json call_once(const std::string& method, const Json& request, const Check& check = {});
  Json call(const std::string& method, const Json& request, const Check& check = {});
  template <class T>
  T ask(const std::string& method, const Json& request, const char* field = nullptr,
        const Check& check = {});
  sdk::Failures for_nodes(const std::string& method, const char* field,
                          std::map<sdk::NodeId, Json> items, const Check& check = {});
  sdk::Failures for_ids(const std::string& method, const NodeIds& ids, const Check& check = {});
  void check_file(const std::string& method, const Json& file) const;
  void check_ids(const std::string& method, const std::vector<sdk::Node>& nodes) const;

  PluginProcess process_;
  StandIn stand_in_;
  Semaphore turns_;
  std::string method_;
  bool has_doubted_listing_ = false;
  sdk::Description description_;
};

}  // namespace clusterhost
