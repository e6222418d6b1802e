// The cluster's EC2 instances: looking at them, and changing them in batches.
#pragma once

#include "api.hpp"

namespace aws {

/// `details` holds "key_name", "subnet", "vpc" and "spot_request".
sdk::Node read_instance(Xml instance);

class Instances {
 public:
  explicit Instances(Api& api) : api_(api) {}

  /// Those of any cluster that EC2's own filters select.
  std::vector<sdk::Node> select(const std::map<std::string, Strings>& by_name);
  std::vector<sdk::Node> list(const sdk::Tags& filter);
  sdk::Found find(const Strings& ids);
  /// Notes that a node exists, so that EC2 is not believed if it later says otherwise.
  void remember(const sdk::Node& node) { seen_[node.id] = node; }

  sdk::Failures set_tags(std::span<const sdk::TagChange> changes);
  sdk::Failures terminate(const Strings& ids);
  sdk::Failures stop(const Strings& ids);
  sdk::Failures start(const Strings& ids);

 private:
  /// One call's worth of instances.
  struct Batch {
    Strings ids;
    Params params;
  };

  sdk::Failures apply(const std::string& action, const std::string& id_param,
                      const std::vector<Batch>& work);
  sdk::Failures cancel_spot_requests(const Strings& ids);
  bool seen_as(const sdk::NodeId& id, sdk::State state) const;

  Api& api_;
  std::map<sdk::NodeId, sdk::Node> seen_;
};

}  // namespace aws
