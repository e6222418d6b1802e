#pragma once

namespace clusterhost {

/// The hidden command under which this program is a plugin's process.
inline constexpr const char* serve_plugin_command = "__serve-plugin";

/// Loads the plugin and answers frames on descriptor 3 until the host goes away.
int serve_plugin(const char* path);

}  // namespace clusterhost
