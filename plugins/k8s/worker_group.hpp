// A RayCluster's groups as KubeRay's operator sees them, and how to scale one without harm.
#pragma once

#include <clusterhost/batching.hpp>

#include "object.hpp"

namespace clusterhost::k8s {

inline constexpr const char* head_group = "headgroup";

inline const Json& groups_of(const Json& cluster) {
  return field(cluster, "spec", "workerGroupSpecs");
}

/// Its `details` are the RayCluster. A pod that is named for deletion is `terminating` already.
sdk::Snapshot snapshot_of(Json cluster, std::vector<Json> pods);

/// One entry of workerGroupSpecs, with its pods. It refers to its arguments.
class WorkerGroup {
 public:
  WorkerGroup(const Json& spec, const sdk::Snapshot& snapshot);

  const sdk::ManagedNodeType& type() const { return type_; }
  /// How many replicas the operator aims at.
  int desired() const;
  int live_replicas() const;
  /// Differs whenever the count is edited, or a pod comes or starts to go.
  std::string membership() const;

  struct Change {
    Json fields = Json::object();  ///< Of the spec, with their new values.
    bool falls_short = false;      ///< `replicas` stays higher than was asked.
    bool risks_surplus = false;    ///< Were a pod replaced meanwhile, a kept one might be deleted.
  };

  /// With more pods than `replicas`, the operator deletes any that it likes, busy or not. So while
  /// it may be making pods, which is unless `is_at_rest`, `replicas` falls only by the sound
  /// replicas that are named. A later request can name the new pods.
  Change change(const sdk::ScaleRequest& request, bool is_at_rest) const;

 private:
  int sound_replicas_among(const std::set<sdk::NodeId>& ids) const;

  const Json& spec_;
  sdk::ManagedNodeType type_;
  std::vector<const sdk::ManagedNode*> pods_;
};

}  // namespace clusterhost::k8s
