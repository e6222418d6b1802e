#pragma once

#include "bundle/service.hpp"
#include "node/delivery.hpp"
#include "scale/autoscaler_files.hpp"
#include "scale/head_file.hpp"

namespace clusterhost::scale {

/// All that `up` puts on the head for the autoscaler.
class HeadBundle {
 public:
  /// Changes nothing.
  HeadBundle(Cluster& cluster, const Node& head, bool login_shells);

  /// A digest of all that is put on the head, except the mounts. Whoever changes those on the head
  /// also stages them for the workers.
  const std::string& stamp() const { return stamp_; }
  /// Returns once the autoscaler runs and holds its own lock. The cluster must be locked.
  void install_and_start(const Orders& orders);

  /// Gives the head only what it takes to remove its own cluster: the file without mounts, keys and
  /// any credentials, in the directory `name`. Returns the file's path from the head's home.
  static std::string put_access(Cluster& cluster, const Node& head, const std::string& name,
                                bool keeps_report);
  /// Removes the files that a HeadBundle has put on the head.
  static void remove(Cluster& cluster, const Node& head);
  /// The last part of `stamp`: a digest of the keys that decide which workers may exist.
  static std::string fleet_stamp(const ClusterSpec& spec);

 private:
  /// With only the keys and credentials.
  HeadBundle(Cluster& cluster, const Node& head, OnHead on_head, std::string name);

  void add_cluster_file();
  void add_keys();
  void add_credentials();
  /// Returns the file's path on the head.
  std::string add_file(const std::string& name, std::string content);
  std::string own_copy(const Mount& mount) const;
  bool follows_head(const Mount& mount) const;
  void put_files();
  void put_kit(bool keeps_report = false);

  Cluster& cluster_;
  const ClusterSpec& spec_;
  Node head_;
  AutoscalerFiles autoscaler_;
  std::string home_dir_;
  std::string name_;  ///< Of the directory on the head that gets the files.
  HeadView view_;
  bool has_client_key_ = false;
  std::map<std::string, std::string> files_;  ///< By their places, as replace_kit.sh takes them.
  std::string stamp_;
};

/// `path`, unless that is ~/clusterhost.yaml in a home that clusters share. Then it stands for the
/// file of the cluster whose head this machine is. Throws if there is no such file.
fs::path own_head_file(const fs::path& path);

}  // namespace clusterhost::scale
