#include "claims.hpp"

#include <clusterhost/provider.hpp>
#include <clusterhost/wire.hpp>
#include <sstream>

#include "processes.hpp"
#include "scripts.hpp"

namespace clusterhost::local {
namespace {

using sdk::Json;
using sdk::shell_quote;

constexpr std::string_view claim_prefix = "clusterhost-claim 1 ";

// Homes may be shared, so a claim's name tells the machine. Answers are prefixed, since a noisy
// ~/.bashrc shares their stream.
constexpr const char* preamble = R"sh(umask 077
read -r _ _ address port <<<"$SSH_CONNECTION"
read -r machine 2>/dev/null </etc/machine-id
machine=${HOSTNAME//\//_}-$machine-$port
claim=~/.clusterhost/claims/$machine
say() { printf '\nclusterhost %s %s\n' "$1" "$2"; }
holds() { local first; read -r first 2>/dev/null <"$claim" && [[ $first == "$1" ]]; }
)sh";

constexpr const char* report = R"sh(
say address "$address"
if [[ -e $claim ]]; then
  mapfile -t lines <"$claim" || exit
  for line in "${lines[@]}"; do say claim "$line"; done
fi
while read -r line; do
  [[ $line == *' clusterhost:'* ]] && say key "$line"
done 2>/dev/null <~/.ssh/authorized_keys
say machine "$machine"
)sh";

std::string first_line(const std::string& cluster) {
  return shell_quote(std::string(claim_prefix) + sdk::to_text(cluster));
}

std::string script(const std::string& body) { return preamble + body + report; }

Claim parse_claim(const std::vector<std::string>& lines) {
  if (lines.size() < 3 || !lines[0].starts_with(claim_prefix)) {
    throw std::runtime_error("it is damaged, or a later clusterhost wrote it");
  }
  Json state = Json::parse(lines[2]);
  for (std::size_t i = 3; i < lines.size(); ++i) {
    if (const Json patch = Json::parse(lines[i], nullptr, false); patch.is_object()) {
      state.merge_patch(patch);
    }
  }
  return {Json::parse(lines[0].substr(claim_prefix.size())), lines[1], state.at("id"),
          state.at("tags"), state.at("peers")};
}

}  // namespace

std::string report_script(bool look_for_ray) {
  if (!look_for_ray) return script("");
  return script(R"sh(for file in $(grep -lsxE 'raylet|gcs_server' /proc/[0-9]*/comm); do
  grep -qs . "${file%comm}cmdline" && say ray "${file//[^0-9]/}"
done)sh");
}

// A link fails if the name is taken, also on NFS, and shows the file whole or not at all.
std::string claim_script(const Claim& claim) {
  const Json state{{"id", claim.id}, {"tags", claim.tags}, {"peers", claim.peers}};
  return script("mkdir -p \"${claim%/*}\" && printf '%s\\n' " + first_line(claim.cluster) + " " +
                claim.mark + " " + shell_quote(sdk::to_text(state)) + R"sh( >"$claim.$$" || exit
ln "$claim.$$" "$claim" 2>/dev/null
rm "$claim.$$")sh");
}

std::string amend_script(const std::string& cluster, const Json& patch) {
  return script("if holds " + first_line(cluster) + "; then printf '%s\\n' " +
                shell_quote(sdk::to_text(patch)) + " >>\"$claim\" || exit; fi");
}

std::string release_script(const std::string& cluster) {
  return script(end_marked_function + ("if holds " + first_line(cluster)) + R"sh(; then
  { read -r _; read -r mark; } <"$claim" && end_marked "$mark" && rm -f "$claim" || exit
fi)sh");
}

std::string authorize_script(std::vector<std::string> comments, const std::string& key) {
  comments.insert(comments.begin(), key);
  return script(sdk::ScriptCall{scripts::authorize, comments}.text());
}

Report parse_report(const sdk::SshResult& result) {
  if (!result.error.empty()) return {.error = result.error};
  std::map<std::string, std::vector<std::string>> said;
  std::istringstream out(result.out);
  for (std::string line; std::getline(out, line);) {
    constexpr std::string_view prefix = "clusterhost ";
    const auto space = line.find(' ', prefix.size());
    if (!line.starts_with(prefix) || space == std::string::npos) continue;
    said[line.substr(prefix.size(), space - prefix.size())].push_back(line.substr(space + 1));
  }
  if (result.status != 0 || !said.contains("machine")) {
    const std::string words = result.err.substr(0, result.err.find_last_not_of('\n') + 1);
    return {.error = words.empty() ? "exit status " + std::to_string(result.status) : words};
  }
  const auto one = [&](const char* name) { return said[name].empty() ? "" : said[name].front(); };
  Report report{"", one("machine"), one("address"), {}, said["key"], one("ray")};
  try {
    if (said.contains("claim")) report.claim = parse_claim(said["claim"]);
  } catch (const std::exception& error) {
    return {.error = "cannot read ~/.clusterhost/claims/" + report.machine + ": " + error.what()};
  }
  return report;
}

}  // namespace clusterhost::local
