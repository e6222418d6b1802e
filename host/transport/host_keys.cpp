#include "transport/host_keys.hpp"

#include <fnmatch.h>

#include <algorithm>
#include <sstream>

#include "support/digest.hpp"
#include "transport/transport.hpp"

namespace clusterhost {
namespace {

constexpr const char* pin_heading = "# clusterhost pin, version 1\n";

/// Whether a known_hosts line's first field covers `name` (sshd(8), SSH_KNOWN_HOSTS FILE FORMAT).
bool covers(const std::string& patterns, const std::string& name) {
  if (patterns.starts_with("|1|")) {
    const Strings parts = split(patterns, '|');
    return parts.size() == 3 &&
           hmac_sha1_bytes(from_base64(parts[1]), name) == from_base64(parts[2]);
  }
  bool covered = false;
  for (const auto& pattern : split(patterns, ',')) {
    const bool negated = pattern.starts_with('!');
    std::string glob;
    for (const char c : pattern.substr(negated)) glob += c == '[' ? "\\[" : std::string(1, c);
    if (fnmatch(glob.c_str(), name.c_str(), FNM_CASEFOLD) != 0) continue;
    if (negated) return false;
    covered = true;
  }
  return covered;
}

}  // namespace

HostKeys::HostKeys(HostIdentity identity, const std::string& name, const Strings& user_files)
    : identity_(std::move(identity)), name_(identity_.alias.empty() ? name : identity_.alias) {
  if (identity_.alias.empty()) {
    for (const auto& file : user_files) read(file);
  }
  from_user_ = !known_.empty();
  if (!from_user_) {
    files_.push_back(pin_file(name_));
    read(files_.front());
  }
  if (from_user_ || has_markers_) files_.insert(files_.end(), user_files.begin(), user_files.end());
}

void HostKeys::read(const fs::path& file) {
  for (const auto& line : split(read_file(file).value_or(""), '\n')) {
    std::istringstream fields(line);
    std::string patterns;
    std::string type;
    std::string key;
    fields >> patterns;
    const bool marked = patterns.starts_with('@');
    if (marked) fields >> patterns;
    if (!(fields >> type >> key) || patterns.starts_with('#') || !covers(patterns, name_)) continue;
    if (marked) {
      has_markers_ = true;
    } else {
      known_.push_back(from_base64(key));
    }
  }
}

void HostKeys::verify(const std::string& key) {
  if (!identity_.fingerprint.empty()) {
    // The tag is shared by all clients, so it outranks a pin.
    if (identity_.fingerprint != key_fingerprint(key)) mismatch();
    if (known_ != Strings{key}) known_.clear();
  }
  if (known_.empty()) {
    try {
      write_file(files_.front(), fmt::format("{}{} {}\n", pin_heading, name_, key_text(key)));
    } catch (const Error&) {
      // The tag vouches for it next time too, so a full disk need not lock `down` out of the head.
      if (identity_.fingerprint.empty()) throw;
    }
    known_ = {key};
  }
  if (std::find(known_.begin(), known_.end(), key) == known_.end()) mismatch();
}

// OpenSSH only warns if it cannot add a key, and the pin is our one way to see which key it met.
void HostKeys::make_room_for_pin() const {
  if (from_user_) return;
  const fs::path pin = files_.front();
  make_private_dir(pin.parent_path());
  if (!identity_.fingerprint.empty() && read_file(pin).value_or("").empty()) {
    write_file(pin, pin_heading);
  }
}

void HostKeys::verify_pinned() {
  if (from_user_) return;
  const bool is_new = known_.empty();
  if (is_new) read(files_.front());
  if (known_.empty()) return;  // A certificate vouched for it.
  const std::string key = known_.front();
  if (is_new) forget();
  verify(key);
}

void HostKeys::mismatch() const {
  throw ConnectionError(
      ConnectionError::Cause::host_key,
      fmt::format("the host key of {} has changed, so this may be another machine", identity_.node),
      from_user_ ? fmt::format("if it was reinstalled, remove it from your known_hosts with "
                               "`ssh-keygen -R {}`, and run again with --forget-host-key {}",
                               shell_quote(name_), shell_quote(identity_.node))
                 : fmt::format("if it was reinstalled, run again with --forget-host-key {}",
                               shell_quote(identity_.node)));
}

void HostKeys::forget() {
  std::error_code absent;
  fs::remove(pin_file(name_), absent);
  if (!from_user_) known_.clear();
}

std::string_view take_wire_field(std::string_view& data) {
  std::size_t size = 0;
  for (const unsigned char byte : data.substr(0, 4)) size = size << 8 | byte;
  if (data.size() < 4 + size) return data = {};
  const std::string_view field = data.substr(4, size);
  data.remove_prefix(4 + size);
  return field;
}

std::string key_type(std::string_view key) { return std::string(take_wire_field(key)); }
std::string key_text(std::string_view key) { return key_type(key) + " " + to_base64(key); }
std::string key_fingerprint(std::string_view key) { return "v1-" + sha256(key).substr(0, 56); }

std::string known_hosts_name(const std::string& host, int port) {
  std::string name = port == 22 ? host : fmt::format("[{}]:{}", host, port);
  std::transform(name.begin(), name.end(), name.begin(),
                 [](unsigned char c) { return std::tolower(c); });
  return name;
}

// One file each, so that concurrent commands need no lock.
fs::path pin_file(const std::string& name) { return state_dir() / "known_hosts" / slug(name); }

}  // namespace clusterhost
