#include "scale/autoscaler_files.hpp"

#include <clusterhost/wire.hpp>

#include "support/digest.hpp"
#include "support/json.hpp"

namespace clusterhost::scale {
namespace {

constexpr int files_version = 1;
constexpr std::string_view answer = "clusterhost ";
constexpr const char* functions = R"sh(
say() { printf '\nclusterhost %s %s\n' "$1" "$2"; }
show() { [[ ! -e $1 ]] || say "$1" "$(<"$1")"; }
put() { printf '%s\n' "$2" >"$1.$$" && mv "$1.$$" "$1" || exit; }
)sh";

Json parse(const std::string& text, const std::string& what) {
  Json json = parse_object(text, "the autoscaler's " + what);
  if (json.value("version", Json()) == files_version) return json;
  throw Error("another release of clusterhost wrote the autoscaler's " + what,
              "upgrade clusterhost");
}

Orders parse_orders(const std::string& text) {
  if (text.empty()) return {};
  const Json json = parse(text, "orders");
  return {json.at("token"), json.at("floors"), json.at("stop"), json.value("finisher", "")};
}

std::string put(const char* file, Json json) {
  json["version"] = files_version;
  return shell_join({"put", file, sdk::to_text(json)}) + "\n";
}

}  // namespace

std::map<std::string, std::string> AutoscalerFiles::ask(const std::string& what, const std::string& script) {
  const std::string text = cluster_.reach(head_).host->check(
      what, fmt::format("{}cd {} 2>/dev/null || exit 0\n{}", functions, dir(), script));
  std::map<std::string, std::string> said;
  for (const auto& line : split(text, '\n')) {
    if (!line.starts_with(answer)) continue;
    const auto space = line.find(' ', answer.size());
    said[line.substr(answer.size(), space - answer.size())] = line.substr(space + 1);
  }
  return said;
}

AutoscalerState AutoscalerFiles::read() {
  auto said = ask("look for the autoscaler", R"sh(say exists yes
[[ ! -e lock ]] || flock -sn lock true || say occupied yes
[[ ! -e report ]] || say age $(($(date +%s) - $(date -r report +%s)))
show orders; show report; show stamp)sh");
  return {.exists = said.contains("exists"),
          .occupied = said.contains("occupied"),
          .orders = parse_orders(said["orders"]),
          .report = said.contains("report") ? parse(said["report"], "report") : Json(),
          .report_age_s = std::atol(said["age"].c_str()),
          .stamp = said["stamp"]};
}

void AutoscalerFiles::give(Orders orders) {
  if (!orders.finisher.empty()) {
    cluster_.reach(head_).host->check("make the autoscaler's directory",
                                      "umask 077; mkdir -p " + dir());
  }
  ask("instruct the autoscaler", put("orders", {{"token", random_token()},
                                                {"floors", orders.floors},
                                                {"stop", orders.stop},
                                                {"finisher", orders.finisher}}));
}

Orders AutoscalerFiles::exchange(const Json& report) {
  const std::string script = report.is_null() ? "" : put("report", report);
  return parse_orders(ask("read the autoscaler's orders", script + "show orders")["orders"]);
}

std::unique_ptr<HeadLock> AutoscalerFiles::take_seat(std::function<void()> on_loss) {
  try {
    return std::make_unique<HeadLock>(cluster_, head_,
                                      HeadLock::Options{.purpose = "autoscale",
                                                        .patience = 2s,
                                                        .on_change = std::move(on_loss),
                                                        .subject = name});
  } catch (const ClusterBusy& busy) {
    throw ClusterBusy(std::string("another autoscaler is running: ") + busy.what(),
                      "`monitor` follows the one on the head, and `up --no-autoscaler` stops it");
  }
}

}  // namespace clusterhost::scale
