// A static host's claim: the file on it that says which cluster holds it, and with what tags.
//
//   clusterhost-claim 1 "CLUSTER"
//   MARK
//   {"id": ..., "tags": {...}, "peers": [...]}
//
// Each later line is JSON that is merged into the third.
#pragma once

#include <clusterhost/types.hpp>
#include <optional>

namespace clusterhost::local {

struct Claim {
  std::string cluster;
  std::string mark;
  std::string id;
  sdk::Tags tags;
  /// The cluster's other hosts, by which one that is deleted from the file is still found.
  std::vector<std::string> peers;
};

/// What a host says of itself.
struct Report {
  std::string error;    ///< Why it said nothing.
  std::string machine;  ///< The same for every address of one host.
  std::string address;  ///< Its own end of our connection.
  std::optional<Claim> claim;
  std::vector<std::string> cluster_keys;
  std::string ray_pid;  ///< Of a Ray that runs there, if that was asked.
};

// Each script ends by printing a report.
std::string report_script(bool look_for_ray = false);
/// Does nothing if the host is claimed already.
std::string claim_script(const Claim& claim);
// These do nothing unless `cluster` holds the host.
std::string amend_script(const std::string& cluster, const sdk::Json& patch);
std::string release_script(const std::string& cluster);
/// Removes the keys with these comments from authorized_keys, and adds `key` if there is one.
std::string authorize_script(std::vector<std::string> comments, const std::string& key);

Report parse_report(const sdk::SshResult& result);

}  // namespace clusterhost::local
