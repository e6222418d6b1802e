#pragma once

#include <clusterhost/provider.hpp>

namespace clusterhost::k8s {

/// `type: kubernetes`: pods as nodes, with no operator.
std::unique_ptr<sdk::Provider> make_pods(const sdk::Context& context);
/// `type: kuberay`: the worker groups of an existing RayCluster.
std::unique_ptr<sdk::Provider> make_kuberay(const sdk::Context& context);

}  // namespace clusterhost::k8s
