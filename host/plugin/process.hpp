#pragma once

#include <clusterhost/types.hpp>

#include "plugin/abi_1_0.hpp"
#include "plugin/manifest.hpp"
#include "support/tasks.hpp"

namespace clusterhost {

using sdk::Json;

class PluginProgram;

/// The provider refused or failed a call, in its own words.
class ProviderError : public Error {
 public:
  ProviderError(const std::string& message, const sdk::Failure& failure)
      : Error(message, failure.hint), failure_(failure) {}
  const sdk::Failure& failure() const { return failure_; }

 private:
  sdk::Failure failure_;
};

/// The plugin itself is at fault: it threw, crashed, hung or replied with nonsense.
class PluginFault : public Error {
 public:
  PluginFault(const Manifest& plugin, const std::string& method, const std::string& cause,
              const std::string& hint = {});
};

using RunSsh = std::function<std::vector<sdk::SshResult>(const std::vector<sdk::SshCommand>&)>;

/// One provider instance, in a child process that is started when needed and again after a fault.
class PluginProcess {
 public:
  PluginProcess(Manifest manifest, sdk::Cluster cluster, RunSsh run_ssh);
  ~PluginProcess();

  /// One call and its reply, with no retry. Throws ProviderError or PluginFault. Calls from
  /// several tasks take turns. Each may take CLUSTERHOST_PLUGIN_TIMEOUT seconds (120).
  Json call(const std::string& method, const Json& request);

  const Manifest& manifest() const { return manifest_; }
  const sdk::Cluster& cluster() const { return cluster_; }
  /// Whether the last call that was cancelled or timed out had to be ended with SIGKILL.
  bool ignored_cancellation() const { return ignored_cancellation_; }

  /// How many warnings the plugin has logged.
  int warnings() const { return warnings_; }

  /// If set, sees every call twice: as it is made, with a null reply, and with its reply or error.
  std::function<void(const std::string& method, const Json& request, const Json& reply)> observer;

 private:
  Json exchange(const std::string& method, const Json& request);
  void send(std::string message);
  Json await_reply();
  Json serve(const std::string& service, const Json& request);
  void abandon_call();

  Manifest manifest_;
  sdk::Cluster cluster_;
  RunSsh run_ssh_;
  Semaphore turn_;
  abi_1_0::Translator translator_;
  bool ignored_cancellation_ = false;
  int warnings_ = 0;
  std::unique_ptr<PluginProgram> running_;
};

}  // namespace clusterhost
