#include "plugin/manifest.hpp"

#include <clusterhost/provider.h>
#include <elf.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cstring>
#include <fstream>
#include <nlohmann/json.hpp>

#include "config/file_rules.hpp"
#include "plugin/elf_file.hpp"
#include "plugin/protocol.hpp"
#include "support/error.hpp"
#include "support/files.hpp"

namespace clusterhost {
namespace {

constexpr std::size_t most_manifest_bytes = 16 * 1024;
constexpr std::string_view manifest_marker = "clusterhost-plugin:";
constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
constexpr const char* manifest_hint =
    R"(a manifest is like {"name": "rack", "version": "1.0", "abi": "1.1", "types": ["rack"]})";

/// As much of a file as may hold a manifest.
std::string read_start(const fs::path& path) {
  std::error_code error;
  if (!fs::is_regular_file(path, error)) {
    throw Error(error ? error.message() : "it is not a regular file");
  }
  std::ifstream file(path, std::ios::binary);
  if (!file) throw Error(std::strerror(errno));
  std::string text(most_manifest_bytes, '\0');
  text.resize(file.read(text.data(), std::ssize(text)).gcount());
  return text.starts_with(byte_order_mark) ? text.substr(byte_order_mark.size()) : text;
}

/// Names become file names.
bool is_name(const std::string& name) {
  return !name.empty() && name.size() <= 64 && std::isalnum(static_cast<unsigned char>(name[0])) &&
         std::all_of(name.begin(), name.end(),
                     [](unsigned char c) { return std::isalnum(c) || c == '-' || c == '_'; });
}

nlohmann::json parse_json(std::string_view text) {
  try {
    // Any depth can be parsed, but a copy would then overflow the stack.
    return nlohmann::json::parse(text, [](int depth, auto, const auto&) {
      if (depth > 64) throw Error("its manifest is malformed: it is nested too deeply");
      return true;
    });
  } catch (const nlohmann::json::exception& error) {
    throw Error("its manifest is malformed: " + protocol::plain_words(error), manifest_hint);
  }
}

template <class T>
T manifest_field(const nlohmann::json& json, const char* key, const char* kind) {
  try {
    return json.at(key).get<T>();
  } catch (const nlohmann::json::exception&) {
    throw Error(fmt::format("its manifest is malformed: it needs \"{}\", as {}", key, kind),
                manifest_hint);
  }
}

bool is_wanted(const Manifest& manifest, const std::string& wanted_type) {
  return wanted_type.empty() || std::ranges::count(manifest.types, wanted_type) > 0;
}

Manifest common_fields(const nlohmann::json& json, const std::string& wanted_type) {
  Manifest manifest;
  manifest.abi = manifest_field<std::string>(json, "abi", "a string");
  if (!manifest.abi.starts_with(std::to_string(CLUSTERHOST_ABI_MAJOR) + ".")) {
    throw Error(fmt::format("it is built for plugin ABI {}, and this clusterhost supports ABI {}.x",
                            manifest.abi, CLUSTERHOST_ABI_MAJOR),
                "rebuild it with this installation's SDK");
  }
  manifest.name = manifest_field<std::string>(json, "name", "a string");
  manifest.version = manifest_field<std::string>(json, "version", "a string");
  manifest.types = manifest_field<Strings>(json, "types", "a list of strings");
  if (!is_name(manifest.name) || manifest.types.empty() ||
      !std::all_of(manifest.types.begin(), manifest.types.end(), is_name)) {
    throw Error("its manifest needs a name and at least one type, of letters, digits, - and _",
                manifest_hint);
  }
  if (!is_wanted(manifest, wanted_type)) return manifest;
  if (const auto rules = json.find("file_rules"); rules != json.end() && !rules->is_null()) {
    manifest.file_rules = checked_rules(*rules);
  }
  return manifest;
}

Manifest of_shared_object(const fs::path& path, const std::string& wanted_type) {
  const std::string section =
      read_elf_section(path, CLUSTERHOST_MANIFEST_SECTION, most_manifest_bytes);
  if (section.empty()) {
    throw Error("it is a shared object but not a clusterhost plugin (it has no manifest)",
                "a plugin needs CLUSTERHOST_PROVIDER or CLUSTERHOST_MANIFEST in its source");
  }
  Manifest manifest = common_fields(parse_json(section.c_str()), wanted_type);
  if (!is_wanted(manifest, wanted_type)) return manifest;
  const std::string rules =
      read_elf_section(path, CLUSTERHOST_FILE_RULES_SECTION, most_manifest_bytes);
  if (rules.empty()) return manifest;
  static std::map<std::string, Json> checked;  // A command searches for plugins several times.
  if (!checked.contains(rules)) checked[rules] = checked_rules(parse_json(rules.c_str()));
  manifest.file_rules = checked.at(rules);
  return manifest;
}

/// What follows the marker in its line, without the end of a comment such as `*/`.
std::optional<std::string_view> manifest_line(std::string_view start) {
  for (auto at = start.find(manifest_marker); at != std::string_view::npos;
       at = start.find(manifest_marker)) {
    start.remove_prefix(at + manifest_marker.size());
    const std::string_view line = trim(start.substr(0, start.find('\n')));
    if (line.starts_with('{')) return line.substr(0, std::min(line.rfind('}'), line.size()) + 1);
  }
  return std::nullopt;
}

/// Reads the #! line as the kernel does. We run the interpreter ourselves, so that a script needs
/// no exec bit, and so that a missing interpreter is not reported as a missing script.
void set_script(Manifest& manifest, const fs::path& script, std::string_view start) {
  const std::string_view first = start.substr(0, start.find('\n'));
  const std::string_view line = first.starts_with("#!") ? trim(first.substr(2)) : "";
  if (line.empty()) {
    throw Error(script.filename().string() + " does not begin with a #! line",
                "name its interpreter there, as in #!/usr/bin/env python3");
  }
  const auto space = line.find_first_of(" \t");
  manifest.interpreter = {std::string(line.substr(0, space))};
  if (space != std::string_view::npos) manifest.interpreter.emplace_back(trim(line.substr(space)));
  manifest.has_crlf = first.ends_with('\r');
  manifest.program = script;
}

Manifest of_file(const fs::path& path, const std::string& wanted_type) {
  const std::string start = read_start(path);
  if (start.empty()) throw Error("the file is empty");
  if (start.starts_with(ELFMAG)) return of_shared_object(path, wanted_type);
  const auto line = manifest_line(start);
  if (!line) {
    throw Error(
        fmt::format(
            "it is not a shared object, and has no line with \"{} {{...}}\" in its first 16 KiB",
            manifest_marker),
        is_plugin_directory(path.parent_path())
            ? "give its directory"
            : "give the built .so file, a script with that line, or a directory with plugin.json");
  }
  Manifest manifest = common_fields(parse_json(*line), wanted_type);
  set_script(manifest, path, start);
  return manifest;
}

std::string read_start_inside(const fs::path& directory, const fs::path& file) {
  try {
    return read_start(directory / file);
  } catch (const Error& error) {
    throw Error(fmt::format("cannot read {}: {}", file.string(), error.what()),
                "a plugin's directory holds plugin.json, and the program which that names");
  }
}

Manifest of_directory(const fs::path& path, const std::string& wanted_type) {
  const auto json = parse_json(read_start_inside(path, manifest_file));
  Manifest manifest = common_fields(json, wanted_type);
  const auto name = manifest_field<std::string>(json, "program", "the name of a file beside it");
  const fs::path program = fs::path(name).lexically_normal();
  if (program.empty() || program.is_absolute() || *program.begin() == ".." ||
      name.find('\0') != std::string::npos) {
    throw Error(fmt::format("its program \"{}\" is not inside its directory", printable(name)),
                "give a path from the directory of plugin.json");
  }
  const std::string start = read_start_inside(path, program);
  if (!start.starts_with(ELFMAG)) {
    set_script(manifest, path / program, start);
  } else if (manifest.program = path / program; access(manifest.program.c_str(), X_OK) != 0) {
    throw Error(name + " is not executable", "run chmod +x on it");
  }
  return manifest;
}

/// The leading numbers of "1.2.0-rc1", without trailing zeros. `text` keeps what follows them.
std::vector<unsigned> take_version(std::string_view& text) {
  std::vector<unsigned> parts;
  for (std::size_t dot = 0; dot < text.size() && (dot == 0 || text[0] == '.'); dot = 1) {
    unsigned part = 0;
    const auto [end, error] = std::from_chars(text.data() + dot, text.data() + text.size(), part);
    if (error != std::errc()) break;
    parts.push_back(part);
    text.remove_prefix(end - text.data());
  }
  while (parts.size() > 1 && parts.back() == 0) parts.pop_back();
  return parts;
}

}  // namespace

fs::path plain_path(const fs::path& path) {
  const fs::path normal = fs::absolute(path).lexically_normal();
  return normal.has_filename() ? normal : normal.parent_path();
}

bool is_plugin_directory(const fs::path& path) {
  std::error_code unreadable;
  return fs::exists(path / manifest_file, unreadable);
}

bool is_plugin_script(const fs::path& path) {
  try {
    const std::string start = read_start(path);
    return start.starts_with("#!") && manifest_line(start);
  } catch (const Error&) {
    return false;
  }
}

Manifest read_manifest(const std::filesystem::path& path, const std::string& wanted_type) {
  try {
    const fs::path place = plain_path(path);
    std::error_code unreadable;
    Manifest manifest = fs::is_directory(place, unreadable) ? of_directory(place, wanted_type)
                                                            : of_file(place, wanted_type);
    manifest.path = place;
    return manifest;
  } catch (const Error& error) {
    throw Error(fmt::format("cannot use plugin {}: {}", path.string(), error.what()),
                error.hint().empty() ? "check the path, or build the plugin again" : error.hint());
  }
}

bool satisfies(const std::string& version, const std::string& demand) {
  std::string_view text = version;
  const auto have = take_version(text);
  bool all_met = true;
  for (const auto& clause : split(demand, ',')) {
    text = trim(clause);
    const std::string_view relation = text.substr(0, text.find_first_not_of("<>=!"));
    text = trim(text.substr(relation.size()));
    const auto bound = take_version(text);
    const std::map<std::string_view, bool> met{
        {"", have == bound},   {"=", have == bound},  {"==", have == bound}, {"!=", have != bound},
        {"<=", have <= bound}, {">=", have >= bound}, {"<", have < bound},   {">", have > bound}};
    if (bound.empty() || !text.empty() || !met.contains(relation)) {
      throw UsageError(fmt::format("\"{}\" is not a version demand", trim(clause)),
                       "write comparisons with commas between them, such as \">=1.2, <2\"");
    }
    all_met = all_met && met.at(relation);
  }
  return all_met;
}

}  // namespace clusterhost
