#pragma once

#include "support/files.hpp"
#include "support/text.hpp"

namespace clusterhost {

/// How a machine's SSH host key is to be checked.
struct HostIdentity {
  std::string node;  ///< For messages.
  /// For a machine that lives only as long as its node, a name that no other node has; then the
  /// user's known_hosts, which goes by address, is not consulted. Empty for a lasting machine.
  std::string alias;
  std::string fingerprint;  ///< As the node's tag has it, if it has one.
};

/// What is known of one machine's key, from the user's known_hosts or else from our own pin.
/// Keys are in SSH's wire format.
class HostKeys {
 public:
  /// `name` is the machine as a known_hosts file would name it.
  HostKeys(HostIdentity identity, const std::string& name, const Strings& user_files);

  const std::string& name() const { return name_; }
  /// The known_hosts files that decide: the user's if they know the machine, or else the pin.
  const Strings& files() const { return files_; }
  bool from_user() const { return from_user_; }
  const Strings& known() const { return known_; }
  /// The user's files hold certificate authorities or revocations, which only OpenSSH applies.
  bool has_markers() const { return has_markers_; }

  /// Throws unless `key` is the machine's. The first key that is seen is pinned.
  void verify(const std::string& key);
  /// Before OpenSSH logs in. Throws if a full disk would keep the key from being checked.
  void make_room_for_pin() const;
  /// Like `verify`, for a key that OpenSSH has checked against `files`, or added to them.
  void verify_pinned();
  [[noreturn]] void mismatch() const;
  void forget();

 private:
  void read(const fs::path& file);

  HostIdentity identity_;
  std::string name_;
  Strings files_;
  Strings known_;
  bool from_user_ = false;
  bool has_markers_ = false;
};

/// "ssh-ed25519" and the like, from a key in wire format.
std::string key_type(std::string_view key);
/// "TYPE BASE64", as in known_hosts and authorized_keys.
std::string key_text(std::string_view key);
/// Short enough for any provider's tags, with its format's version.
std::string key_fingerprint(std::string_view key);
/// Removes a length-prefixed field from the front of `data`. Empty if there is none.
std::string_view take_wire_field(std::string_view& data);

/// "host", or "[host]:port" for another port than 22.
std::string known_hosts_name(const std::string& host, int port);
fs::path pin_file(const std::string& name);

}  // namespace clusterhost
