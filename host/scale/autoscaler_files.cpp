#include "scale/autoscaler_files.hpp"

#include <clusterhost/wire.hpp>

#include "node/shell.hpp"
#include "scale/scripts.hpp"
#include "support/digest.hpp"
#include "support/json.hpp"
#include "support/log.hpp"

namespace clusterhost::scale {
namespace {

constexpr int files_version = 1;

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

std::string versioned(Json json) {
  json["version"] = files_version;
  return sdk::to_text(json);
}

}  // namespace

std::map<std::string, std::string> AutoscalerFiles::ask(const std::string& what, ScriptCall call) {
  call.arguments.insert(call.arguments.begin(), dir());
  std::map<std::string, std::string> said;
  for (const auto& [key, values] : parse_answers(cluster_.reach(head_).host->check(what, call))) {
    said[key] = values.back();
  }
  return said;
}

AutoscalerState AutoscalerFiles::read() {
  auto said = ask("look for the autoscaler", {scripts::read_autoscaler});
  return {.exists = said.contains("exists"),
          .occupied = said.contains("occupied"),
          .orders = parse_orders(said["orders"]),
          .report = said.contains("report") ? parse(said["report"], "report") : Json(),
          .report_age_s = std::atol(said["age"].c_str()),
          .stamp = said["stamp"],
          .is_frozen = said.contains("frozen")};
}

void AutoscalerFiles::give(Orders orders) {
  const std::string text = versioned({{"token", random_token()},
                                      {"floors", orders.floors},
                                      {"stop", orders.stop},
                                      {"finisher", orders.finisher}});
  const bool is_for_later = !orders.finisher.empty() || !orders.floors.empty();
  ask("instruct the autoscaler",
      {scripts::write_autoscaler, {is_for_later ? "yes" : "", "orders", text}});
}

void AutoscalerFiles::set_stamp(const std::string& stamp) {
  ask("note the autoscaler's start", {scripts::write_autoscaler, {"", "stamp", stamp}});
}

Orders AutoscalerFiles::exchange(const Json& report) {
  if (!report.is_null()) {
    try {
      auto said = ask("write the autoscaler's report",
                      {scripts::write_autoscaler, {"", "report", versioned(report)}});
      cannot_report_ = false;
      return parse_orders(said["orders"]);
    } catch (const Error& error) {
      if (is_cut_off(error)) throw;
      if (!std::exchange(cannot_report_, true)) log::warning("{}", error.describe());
    }
  }
  return parse_orders(ask("read the autoscaler's orders", {scripts::write_autoscaler})["orders"]);
}

void AutoscalerFiles::mark_leaving(bool is_leaving) {
  ask("note the autostop", {scripts::mark_leaving, {is_leaving ? "set" : "clear"}});
}

bool AutoscalerFiles::was_leaving() {
  return ask("look for an autostop", {scripts::mark_leaving, {"resume"}}).contains("leaving");
}

std::unique_ptr<HeadLock> AutoscalerFiles::take_autoscaler_lock(std::function<void()> on_loss) {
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
