#include "scale/head_file.hpp"

#include <fmt/core.h>

#include <clusterhost/wire.hpp>

#include "cluster/difference.hpp"

namespace clusterhost::scale {
namespace {

void remove_secrets(Json& json) {
  if (!json.is_structured()) return;
  for (auto entry = json.begin(); entry != json.end();) {
    const bool is_secret = json.is_object() && names_secret(entry.key());
    if (!is_secret) remove_secrets(*entry);
    entry = is_secret ? json.erase(entry) : std::next(entry);
  }
}

/// JSON's quoting, and an escape for each character that YAML forbids or takes for a line's end.
std::string quoted(const std::string& text) {
  const std::string json = sdk::to_text(text);
  std::string yaml;
  for (std::size_t i = 0; i < json.size();) {
    const auto byte = [&](std::size_t n) { return static_cast<unsigned char>(json[i + n]); };
    const std::size_t size = byte(0) < 0x80 ? 1 : byte(0) < 0xe0 ? 2 : byte(0) < 0xf0 ? 3 : 4;
    unsigned code = size == 1 ? byte(0) : byte(0) & (0xff >> (size + 1));
    for (std::size_t n = 1; n < size; ++n) code = code << 6 | (byte(n) & 0x3f);
    yaml += code < 0x7f ? json.substr(i, 1) : fmt::format("\\U{:08x}", code);
    i += size;
  }
  return yaml;
}

/// Block YAML, which starts just after a key's colon or an item's dash.
std::string to_yaml(const Json& json, const std::string& indent) {
  if (json.is_string()) return " " + quoted(json) + "\n";
  if (!json.is_structured() || json.empty()) {
    std::string text = json.dump();
    // YAML 1.1 reads 1e-05 as a string.
    if (json.is_number_float() && !contains(text, ".")) text.insert(text.find('e'), ".0");
    return " " + text + "\n";
  }
  std::string text = "\n";
  for (const auto& [key, value] : json.items()) {
    text += indent + (json.is_array() ? "-" : quoted(key) + ":") + to_yaml(value, indent + "  ");
  }
  return text;
}

}  // namespace

std::string head_file(const ClusterSpec& spec, Json resolved, const HeadView& view) {
  resolved.erase("metadata");
  if (!spec.autoscaler.copy_credentials) remove_secrets(resolved["provider"]);

  Json& auth = resolved["auth"];
  for (const char* key : {"ssh_private_key", "ssh_public_key", "ssh_proxy_command", "ssh_jump_host"}) {
    auth.erase(key);
  }
  if (spec.auth.user.empty() && !view.ssh_user.empty()) auth["ssh_user"] = view.ssh_user;
  if (!view.private_key.empty()) auth["ssh_private_key"] = view.private_key;
  if (!view.public_key.empty()) auth["ssh_public_key"] = view.public_key;

  // Mounts are copied in the file's order, which a JSON object loses.
  resolved.erase("file_mounts");
  std::string mounts = spec.mounts.empty() ? "" : "\"file_mounts\":\n";
  for (const auto& mount : spec.mounts) {
    mounts += "  " + quoted(mount.target) + ": " + quoted(view.mount_sources.at(mount.target)) + "\n";
  }

  Json written = Json::object();
  for (const auto& [name, type] : spec.node_types) {
    if (type.written_config != type.node_config) written[name] = type.written_config;
  }
  resolved["autoscaler"]["on_head"] = {{"version", OnHead::version},
                                       {"node", view.on_head.node},
                                       {"login_shells", view.on_head.login_shells},
                                       {"environment", view.on_head.environment},
                                       {"written_configs", written}};
  return "# Written by clusterhost for this head alone. The next `up` replaces it." +
         to_yaml(resolved, "") + mounts;
}

}  // namespace clusterhost::scale
