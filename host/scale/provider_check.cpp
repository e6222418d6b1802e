#include "scale/provider_check.hpp"

#include <clusterhost/wire.hpp>

#include "support/log.hpp"

namespace clusterhost::scale {

using sdk::Json;

namespace {

/// The whole of the error that clusterhost ended with, which may hold a traceback.
std::string last_error(const Output& output) {
  constexpr std::string_view mark = "\nerror: ";
  const std::string text = "\n" + output.err;
  const auto start = text.rfind(mark);
  if (start == std::string::npos) return output.complaint();
  return printable(trim(text.substr(start + mark.size())));
}

}  // namespace

std::string start_fault_note() { return "\n" + sdk::to_text({{"starts", false}}) + "\n"; }

std::string waiting_note(const std::string& message) {
  return "\n" + sdk::to_text({{"waiting", message}}) + "\n";
}

std::string unreachable_note(const sdk::Node& node) {
  return "\n" + sdk::to_text({{"unreachable", node.id}, {"reason", node.reason}}) + "\n";
}

std::map<sdk::NodeId, std::string> check_provider_from(Transport& host, const std::string& program,
                                                       const std::string& file,
                                                       const AutoscalerSite& site) {
  const std::string failure = fmt::format("cannot use the provider from the {}: ", site.name);
  // The provider's own tries end sooner, and then its words are shown.
  const Deadline deadline(15min, failure + "no answer in 15 minutes");
  Output output;
  std::string hint = site.hint;
  std::map<sdk::NodeId, std::string> unreachable;
  Lines notes([&](std::string_view line) {
    const Json note = Json::parse(line, nullptr, false);
    if (note.contains("waiting") && note["waiting"].is_string()) {
      return log::info("on the {}: {}", site.name, note["waiting"].get<std::string>());
    }
    if (note.contains("unreachable") && note["unreachable"].is_string()) {
      return void(unreachable.emplace(note["unreachable"], note.value("reason", "")));
    }
    if (note.contains("starts")) return hint.clear();
    keep_tail(output.out, 8000)(std::string(line) + "\n");
  });
  const std::string command = shell_join({program, "autoscale", "--check", file});
  output.status =
      host.run(run_input,
               {.input = sized(command), .out = notes.sink(), .err = keep_tail(output.err, 8000)});
  notes.finish();
  if (output.status != 0) throw Error(failure + last_error(output), hint);
  return unreachable;
}

}  // namespace clusterhost::scale
