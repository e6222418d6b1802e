// Bash that is kept in files of its own, where a linter reads it, and compiled in.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace clusterhost::sdk {

/// `text` as one word of a shell command, whatever it holds.
std::string shell_quote(std::string_view text);

struct Script {
  std::string_view name;
  std::string_view text;
};

/// A script with its arguments, which stay text whatever they hold.
struct ScriptCall {
  Script script;
  std::vector<std::string> arguments;

  /// Bash that runs it. The first command gives the arguments, and its comment the name.
  std::string text() const {
    std::string bash = "set --";
    for (const auto& argument : arguments) bash.append(" ") += shell_quote(argument);
    return bash.append(" # ").append(script.name).append("\n") += script.text;
  }
};

}  // namespace clusterhost::sdk
