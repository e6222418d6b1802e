#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace clusterhost {

namespace fs = std::filesystem;

/// Empty if it is not set.
std::string environment(const char* name);

fs::path home_dir();
/// Our directories under XDG_STATE_HOME, XDG_DATA_HOME and XDG_CACHE_HOME. They may not exist.
fs::path state_dir();
fs::path data_dir();
fs::path cache_dir();
/// What to run to get another process of this program: in a bundle, its launcher.
fs::path this_program();
/// A bundle runs the program through a dynamic loader of its own, at this place in it.
inline constexpr const char* bundle_loader = "loader/clusterhost";
bool runs_from_bundle();
/// The prefix that this program is installed under, wherever that has been moved.
fs::path installation_dir();

/// Nothing if it cannot be read.
std::optional<std::string> read_file(const fs::path& path);
/// Replaces `path` whole or not at all, with a file that only the user can read. Makes its parents.
void write_file(const fs::path& path, std::string_view content);
/// Makes `path` and its parents; `path` itself for the user alone.
void make_private_dir(const fs::path& path);

/// A private directory that is removed with its owner.
class TempDir {
 public:
  TempDir();
  explicit TempDir(const fs::path& parent);
  TempDir(const TempDir&) = delete;
  ~TempDir();
  const fs::path& path() const { return path_; }

 private:
  fs::path path_;
};

}  // namespace clusterhost
