#include "plugin/process.hpp"

#include <clusterhost/wire.hpp>

#include "plugin/place.hpp"
#include "plugin/program.hpp"
#include "support/files.hpp"
#include "support/log.hpp"

namespace clusterhost {
namespace {

Duration call_timeout() {
  const double seconds = std::atof(environment("CLUSTERHOST_PLUGIN_TIMEOUT").c_str());
  return seconds > 0 ? Duration(std::lround(std::min(seconds, 86400.0) * 1000)) : 120s;
}

/// How to install something where this process runs.
const char* way_to_install() {
  switch (place()) {
    case Place::head:
      return " on the head, by head_setup_commands (with docker, by initialization_commands)";
    case Place::controller:
      return " on the controller, by jobs.controller.setup_commands in your settings";
    case Place::client:
      break;
  }
  return "";
}

std::string author_hint(const Manifest& plugin) {
  return fmt::format("this is a fault of {} (version {}); tell its author", plugin.path.string(),
                     plugin.version);
}

/// For a program that ended before it had answered anything.
std::string start_hint(const Manifest& plugin, std::optional<int> status) {
  const std::string program = plugin.program.filename();
  if (status == 0) {
    return program +
           " must answer the calls on descriptor 3; in Python, end it with sdk.serve(YourProvider)";
  }
  if (plugin.has_crlf) {
    return program +
           " has Windows line ends (CRLF), which some interpreters refuse; save it with LF";
  }
  const std::string interpreter = join(plugin.interpreter, " ");
  return fmt::format(
      "the plugin {} needs {}the modules and commands that it uses; install what is missing{}",
      plugin.name, interpreter.empty() ? "" : "`" + interpreter + "`, and ", way_to_install());
}

std::string fault_hint(const Manifest& plugin) {
  // It has worked on the client. A program may look for a module only when it needs that.
  if (!plugin.program.empty() && place() != Place::client) {
    return fmt::format("if the plugin {} lacks a module or a command, install that{}", plugin.name,
                       way_to_install());
  }
  return author_hint(plugin);
}

/// The loader counts on the order of these fields, and on there being no spaces.
std::string call_message(const std::string& method, const Json& request) {
  std::string text = sdk::to_text(request);  // It may be large, so it is wrapped in place.
  text.insert(0, fmt::format(R"({{"method":"{}","request":)", method));
  text += '}';
  return text;
}

}  // namespace

PluginFault::PluginFault(const Manifest& plugin, const std::string& method,
                         const std::string& cause, const std::string& hint)
    : Error(fmt::format("plugin {} failed in \"{}\": {}", plugin.name, method, cause),
            hint.empty() ? fault_hint(plugin) : hint) {}

PluginProcess::PluginProcess(Manifest manifest, sdk::Cluster cluster, RunSsh run_ssh)
    : manifest_(std::move(manifest)), cluster_(std::move(cluster)), run_ssh_(std::move(run_ssh)) {
  cluster_.runs_on = place_name();
}

PluginProcess::~PluginProcess() = default;

Json PluginProcess::call(const std::string& method, const Json& request) {
  const Semaphore::Slot turn(turn_);
  if (!running_) {
    try {
      exchange("open", cluster_);
    } catch (const ProviderError&) {
      running_.reset();
      throw;
    }
  }
  return exchange(method, request);
}

Json PluginProcess::exchange(const std::string& method, const Json& request) {
  log::debug("{}: {}", manifest_.name, method);
  if (observer) observer(method, request, nullptr);
  const auto began = Clock::now();
  sdk::Failure failure;
  try {
    if (!running_) running_ = std::make_unique<PluginProgram>(manifest_);
    send(call_message(method, request));
    Json reply = await_reply();
    if (observer) observer(method, request, reply);
    translator_.complete(method, reply);
    if (reply.contains("fault")) throw Error("it threw: " + reply["fault"].get<std::string>());
    if (!reply.contains("error")) return reply;
    failure = reply["error"];
  } catch (const Cancelled&) {
    abandon_call();
    throw;
  } catch (const ProgramEnded& error) {
    abandon_call();
    const bool cannot_start = method == "open" && !manifest_.program.empty();
    throw PluginFault(manifest_, method, error.what(),
                      error.is_crash() ? author_hint(manifest_)
                      : cannot_start   ? start_hint(manifest_, error.status())
                                       : "");
  } catch (const Error& error) {
    abandon_call();
    // It may be the caller's patience that has run out, and not the plugin's time.
    const bool is_cut_short =
        dynamic_cast<const TimedOut*>(&error) && Clock::now() - began < call_timeout();
    throw PluginFault(
        manifest_, method, error.what(),
        is_cut_short ? "the service or machine that it asks may be slow, or off" : "");
  } catch (const std::exception& error) {
    abandon_call();
    throw PluginFault(manifest_, method, "its reply is malformed: " + protocol::plain_words(error));
  }
  throw ProviderError(fmt::format("{}: {}", cluster_.type, failure.message), failure);
}

void PluginProcess::send(std::string message) {
  const Deadline deadline(call_timeout(), "it timed out, and does not read from descriptor 3");
  running_->send(std::move(message));
}

Json PluginProcess::await_reply() {
  // Time spent in the host's services has limits of its own, and is not the plugin's.
  for (Clock::duration left = call_timeout();;) {
    const auto start = Clock::now();
    protocol::Message message;
    try {
      const Deadline deadline(
          std::chrono::ceil<Duration>(left),
          fmt::format("it timed out, with no answer in {:g} s", call_timeout().count() / 1000.0));
      message = running_->receive();
    } catch (const TimedOut& error) {
      if (!running_->is_midway()) throw;
      throw Error(fmt::format("{}; it began a JSON object and did not end it", error.what()));
    }
    left -= Clock::now() - start;
    if (!message.service) return std::move(message.body);
    send(fmt::format(R"({{"reply":{}}})", sdk::to_text(serve(*message.service, message.body))));
  }
}

Json PluginProcess::serve(const std::string& service, const Json& request) {
  if (service == "log") {
    const std::string level = request.value("level", "info");
    warnings_ += level == "warning";
    log::write(level == "debug"     ? log::Level::debug
               : level == "warning" ? log::Level::warning
                                    : log::Level::info,
               fmt::format("{}: {}", cluster_.type, request.value("message", "")));
    return Json::object();
  }
  if (service == "run_ssh" && run_ssh_) {
    return {{"results", run_ssh_(request.at("commands").get<std::vector<sdk::SshCommand>>())}};
  }
  return {{"error", sdk::Failure{sdk::Code::unsupported, "the host has no service " + service}}};
}

void PluginProcess::abandon_call() {
  const auto running = std::move(running_);
  ignored_cancellation_ = running && !running->cancel();
}

}  // namespace clusterhost
