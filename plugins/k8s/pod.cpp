#include "pod.hpp"

#include <charconv>
#include <cmath>

namespace clusterhost::k8s {
namespace {

using sdk::State;

struct Verdict {
  State state;
  std::string reason;
};

/// "Reason: message", of a status, a condition or a container's state.
std::string explain(const Json& status) {
  const std::string reason = text(status, {"reason"});
  std::string message = text(status, {"message"});
  message.erase(message.find_last_not_of(" \n") + 1);
  return reason + (reason.empty() || message.empty() ? "" : ": ") + message;
}

std::string explain_exit(const Json& container, const Json& terminated) {
  return "container " + text(container, {"name"}) + " ended with status " +
         field(terminated, {"exitCode"}).dump() + " (" + explain(terminated) + ")";
}

/// The kubelet would go on trying all of these, but a wrong name does not come right by waiting.
bool hopeless(const Json& waiting) {
  const std::string reason = text(waiting, {"reason"});
  if (reason == "ErrImagePull" || reason == "ImagePullBackOff") {
    const std::string message = text(waiting, {"message"});
    return message.ends_with(": not found") ||
           message.find("manifest unknown") != std::string::npos ||
           message.find("pull access denied") != std::string::npos;
  }
  return reason == "InvalidImageName" || reason == "ErrImageNeverPull" ||
         reason == "CrashLoopBackOff";
}

Verdict judge_waiting(const Json& container) {
  const Json& waiting = field(container, {"state", "waiting"});
  const Json& last = field(container, {"lastState", "terminated"});
  return {hopeless(waiting) ? State::failed : State::pending,
          explain(waiting) + (last.is_null() ? "" : "; " + explain_exit(container, last))};
}

Verdict judge(const Json& pod) {
  const Json& status = field(pod, {"status"});
  const Json& conditions = field(status, {"conditions"});
  if (!field(pod, {"metadata", "deletionTimestamp"}).is_null()) {
    return {State::terminating, explain(item_with(conditions, "type", "DisruptionTarget"))};
  }
  const std::string phase = text(status, {"phase"});
  if (phase == "Unknown") return {State::unreachable, explain(status)};
  const bool over = phase == "Failed" || phase == "Succeeded";
  if (over && !explain(status).empty())
    return {State::failed, explain(status)};  // Such as Evicted.

  for (const Json& init : field(status, {"initContainerStatuses"})) {
    const Json& ended = field(init, {"state", "terminated"});
    if (phase == "Failed" && !ended.is_null() && field(ended, {"exitCode"}) != 0) {
      return {State::failed, explain_exit(init, ended)};
    }
    const std::string waiting = text(init, {"state", "waiting", "reason"});
    if (phase == "Pending" && !waiting.empty()) return judge_waiting(init);
  }

  const Json& main =
      item_with(field(status, {"containerStatuses"}), "name", text(main_container(pod), {"name"}));
  if (const Json& ended = field(main, {"state", "terminated"}); !ended.is_null()) {
    const std::string policy = text(pod, {"spec", "restartPolicy"});
    const bool restarts =
        !over && (policy == "Always" || (policy == "OnFailure" && field(ended, {"exitCode"}) != 0));
    return {restarts ? State::pending : State::failed, explain_exit(main, ended)};
  }
  if (over) return {State::failed, "the pod's phase is " + phase};
  if (!field(main, {"state", "running"}).is_null()) {
    // The address is reported by a separate update, which may come second.
    return {text(status, {"podIP"}).empty() ? State::pending : State::running};
  }
  if (!main.is_null()) return judge_waiting(main);
  return {State::pending, explain(item_with(conditions, "type", "PodScheduled"))};
}

}  // namespace

const Json& main_container(const Json& pod) {
  static const Json null;
  const Json& containers = field(pod, {"spec", "containers"});
  return containers.is_array() && !containers.empty() ? containers.front() : null;
}

sdk::Node read_pod(const Json& pod) {
  Verdict verdict = judge(pod);
  return {.id = name_of(pod),
          .state = verdict.state,
          .reason = std::move(verdict.reason),
          .internal_ip = text(pod, {"status", "podIP"}),
          .details = {{"container", text(main_container(pod), {"name"})}}};
}

std::optional<double> quantity(const Json& value) {
  if (value.is_number()) return value.get<double>();
  if (!value.is_string()) return std::nullopt;
  const std::string spelled = value;
  const char* begin = spelled.c_str() + (spelled.starts_with('+') ? 1 : 0);
  double number = 0;
  const auto [suffix, error] = std::from_chars(begin, spelled.c_str() + spelled.size(), number);
  if (error != std::errc() || !std::isfinite(number)) return std::nullopt;

  // Dividing keeps 3000m at exactly 3, which rounding up would otherwise make 4.
  static const std::map<std::string_view, double> fractions{{"n", 1e9}, {"u", 1e6}, {"m", 1e3}};
  static const std::map<std::string_view, double> multiples{
      {"", 1},        {"k", 1e3},     {"M", 1e6},     {"G", 1e9},     {"T", 1e12},
      {"P", 1e15},    {"E", 1e18},    {"Ki", 0x1p10}, {"Mi", 0x1p20}, {"Gi", 0x1p30},
      {"Ti", 0x1p40}, {"Pi", 0x1p50}, {"Ei", 0x1p60}};
  if (fractions.contains(suffix)) return number / fractions.at(suffix);
  if (multiples.contains(suffix)) return number * multiples.at(suffix);
  return std::nullopt;
}

sdk::Resources container_resources(const Json& container) {
  sdk::Resources resources;
  for (const char* section : {"limits", "requests"}) {
    for (const auto& [key, value] : field(container, {"resources", section}).items()) {
      const char* name = key == "cpu"              ? "CPU"
                         : key == "memory"         ? "memory"
                         : key == "google.com/tpu" ? "TPU"
                         : key.ends_with("gpu")    ? "GPU"
                                                   : nullptr;
      const double amount = quantity(value).value_or(0);
      if (name != nullptr && amount > 0) resources.emplace(name, std::ceil(amount));
    }
  }
  return resources;
}

}  // namespace clusterhost::k8s
