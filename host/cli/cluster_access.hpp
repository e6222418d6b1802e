// What the commands that take a cluster file share.
#pragma once

#include "cli/output.hpp"
#include "fleet/cluster.hpp"
#include "plugin/discovery.hpp"

namespace clusterhost::cli {

/// -n and --forget-host-key, and Ray's flags that have no effect here.
Flags file_flags();
/// --node-ip and --node, with the flags for the kind of address; and -A if `many`.
Flags node_flags(bool many);
/// --min-workers and --max-workers.
Flags count_flags();
Flag lock_timeout_flag();
Flag take_over_flag();
Duration lock_timeout(const Invocation& call);

/// Reads a cluster file, given its path or its cluster's name. If it is the head's copy of a file,
/// this process is assumed to run on that head.
ClusterFile read_named_file(const std::string& path, const Strings& plugins,
                            const Overrides& overrides = {});
/// Reads the file named by the first argument, with the command line's overrides.
ClusterFile read_file_argument(const Invocation& call);
/// Like `read_file_argument`, but refuses to fall back on the saved copy.
ClusterFile read_whole_file(const Invocation& call);
/// Prints the diagnostics, and throws UsageError if any is an error.
void report_diagnostics(const ClusterFile& file);
/// Opens the file's provider and adds what that finds wrong. Null if no plugin serves its type,
/// which is then reported as a warning if `plugin_optional`.
std::unique_ptr<Cluster> open_provider(const Invocation& call, ClusterFile& file,
                                       bool plugin_optional);
/// Reads the file, reports its problems and opens its provider. Throws if the file has errors.
std::unique_ptr<Cluster> open_cluster(const Invocation& call);
/// The same for what `read_file_argument` has given.
std::unique_ptr<Cluster> open_cluster(const Invocation& call, ClusterFile file);

/// Which nodes the flags may choose from.
Scope scope_of(const Invocation& call);
/// Finds the nodes in `scope_of(call)`, for a command that only has to reach them.
void find_nodes(const Invocation& call, Cluster& cluster);

/// Why the last listing shows somebody else's cluster of the same name, as can happen on static
/// hosts. Empty if it does not.
std::string why_listing_is_foreign(Cluster& cluster);

/// The running nodes that the flags choose from the last listing: the head unless they say
/// otherwise. With -A, other nodes that should be running are included too, so that the command
/// fails on them.
std::vector<Node> choose_nodes(const Invocation& call, Cluster& cluster);

/// Lists static hosts or sandbox nodes again. Empty if `nodes` still run in the cluster.
std::string why_no_longer_held(Cluster& cluster, const std::vector<Node>& nodes, Scope scope);
/// Throws that. A released host still lets us in, but no `down` would end what we start there.
void require_still_held(Cluster& cluster, const std::vector<Node>& nodes, Scope scope);

/// Calls `work` for all the nodes at once. Reports each failure, and then throws if there was any.
void on_each_node(const std::vector<Node>& nodes, const std::function<void(const Node&)>& work);
/// The same for a command that has no --node. `hint` is for a failure among several nodes.
void on_each_node_advising(const std::string& hint, const std::vector<Node>& nodes,
                           const std::function<void(const Node&)>& work);
/// Like `on_each_node`, and then calls `show`, even if some nodes failed.
void gather_from(const std::vector<Node>& nodes, const std::function<void()>& show,
                 const std::function<void(const Node&)>& work);

/// The last listing as `status --json` prints it.
Json status_json(const Cluster& cluster);

}  // namespace clusterhost::cli
