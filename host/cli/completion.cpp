#include "cli/completion.hpp"

#include "cli/help.hpp"
#include "transport/transport.hpp"

namespace clusterhost::cli {
namespace {

struct Word {
  std::string text;
  std::string help;
};

/// What may follow each command or group, or nothing: further commands, and flags.
std::map<std::string, std::vector<Word>> next_words() {
  std::map<std::string, std::vector<Word>> next;
  for (const auto& command : all_commands()) {
    if (command.summary.empty()) continue;
    const Strings words = split(command.name, ' ');
    if (words.size() == 2 && !next.contains(words[0]))
      next[""].push_back({words[0], "More commands"});
    next[words.size() == 2 ? words[0] : ""].push_back({words.back(), command.summary});
    for (const auto& flag : command.flags + global_flags()) {
      if (!flag.help.empty()) next[command.name].push_back({"--" + flag.name, flag.help});
    }
  }
  return next;
}

/// The arms of a `case` that set the array `next`.
std::string case_arms(bool with_help) {
  std::string arms;
  for (const auto& [before, words] : next_words()) {
    Strings items;
    for (const auto& [text, help] : words) items.push_back(with_help ? text + ":" + help : text);
    arms += fmt::format("    {}) next=({}) ;;\n", shell_quote(before), shell_join(items));
  }
  return arms;
}

// Each script follows the typed words for as long as they lead to a longer command.
constexpr const char* bash_script = R"sh(_clusterhost_next() {{
  case $1 in
{}    *) return 1 ;;
  esac
}}

_clusterhost() {{
  local seen= word next typed=${{COMP_WORDS[COMP_CWORD]}}
  for word in "${{COMP_WORDS[@]:1:COMP_CWORD-1}}"; do
    _clusterhost_next "${{seen:+$seen }}$word" && seen=${{seen:+$seen }}$word
  done
  _clusterhost_next "$seen"
  [[ ${{next[0]}} != -* || $typed == -* ]] || return 0
  mapfile -t COMPREPLY < <(compgen -W "${{next[*]}}" -- "$typed")
}}
complete -o default -F _clusterhost clusterhost
)sh";

constexpr const char* zsh_script = R"sh(#compdef clusterhost

_clusterhost_next() {{
  case $1 in
{}    *) return 1 ;;
  esac
}}

_clusterhost() {{
  local seen= word
  local -a next
  for word in "${{(@)words[2,CURRENT-1]}}"; do
    _clusterhost_next "${{seen:+$seen }}$word" && seen=${{seen:+$seen }}$word
  done
  _clusterhost_next "$seen"
  if [[ $next[1] != -* || $PREFIX == -* ]]; then _describe clusterhost next; else _files; fi
}}

# This is either loaded from $fpath for a completion, or sourced.
if [[ $funcstack[1] == _clusterhost ]]; then _clusterhost; else compdef _clusterhost clusterhost; fi
)sh";

constexpr const char* fish_start = R"sh(function __clusterhost_after
    set -l seen ''
    for word in (commandline -opc)[2..]
        set -l longer (string trim -- "$seen $word")
        contains -- $longer {} && set seen $longer
    end
    test "$seen" = "$argv"
end
)sh";

std::string fish_script() {
  Strings known;
  std::string rules;
  for (const auto& [before, words] : next_words()) {
    known.push_back(before);
    for (const auto& [text, help] : words) {
      rules += fmt::format("complete -c clusterhost -n '__clusterhost_after {}' {} -d {}\n", before,
                           text.starts_with("--") ? "-l " + text.substr(2) : "-f -a " + text,
                           shell_quote(help));
    }
  }
  return fmt::format(fish_start, shell_join(known)) + rules;
}

}  // namespace

std::string completion_for(const std::string& shell) {
  if (shell == "bash") return fmt::format(bash_script, case_arms(false));
  if (shell == "zsh") return fmt::format(zsh_script, case_arms(true));
  if (shell == "fish") return fish_script();
  throw UsageError(fmt::format("there is no completion for \"{}\"", shell),
                   "choose bash, zsh or fish");
}

}  // namespace clusterhost::cli
