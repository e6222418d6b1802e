#pragma once

#include <filesystem>
#include <nlohmann/json.hpp>

#include "support/text.hpp"

namespace clusterhost {

/// What a plugin says of itself.
struct Manifest {
  std::filesystem::path path;  ///< Absolute: a shared object, a script or a directory.
  std::string name;
  std::string version;
  std::string abi;
  Strings types;
  nlohmann::json file_rules;      ///< A checked list, or null if it has none.
  std::filesystem::path program;  ///< What to run. Empty for a shared object.
  Strings interpreter;            ///< The words of its #! line, if it is a script.
  bool has_crlf = false;
  std::filesystem::path working_dir;  ///< Where the host is to run it. Empty for its own.
  Strings environment;                ///< Likewise, as NAME=VALUE.
};

inline constexpr const char* manifest_file = "plugin.json";

/// Absolute, and without dots or a slash at its end.
std::filesystem::path plain_path(const std::filesystem::path& path);

/// Whether they are meant to be plugins. They may still be damaged.
bool is_plugin_directory(const std::filesystem::path& path);
bool is_plugin_script(const std::filesystem::path& path);

/// Reads the manifest without running the plugin. Throws, with the file and the cause, unless it is
/// a whole plugin for this computer and this ABI. Checking file rules is the slow part, so with a
/// `wanted_type` they are left out of a plugin that does not list it.
Manifest read_manifest(const std::filesystem::path& path, const std::string& wanted_type = {});

/// Whether `version` meets a demand such as ">=1.2, <2". Throws UsageError if it is not one.
bool satisfies(const std::string& version, const std::string& demand);

}  // namespace clusterhost
