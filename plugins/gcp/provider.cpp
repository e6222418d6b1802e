// The provider for Google Cloud: Compute Engine VMs and TPU slices.
#include <filesystem>

#include "configure.hpp"
#include "launch.hpp"
#include "node_config.hpp"
#include "prepare.hpp"
#include "preview.hpp"

namespace clusterhost::gcp {
namespace {

using sdk::NodeId;

/// Ray's name for a GPU: "nvidia-tesla-t4" is "T4", and "nvidia-a100-80gb" is "A100".
std::string gpu_model(std::string type) {
  for (const std::string_view brand : {"nvidia-", "tesla-"}) {
    if (type.starts_with(brand)) type.erase(0, brand.size());
  }
  type = type.substr(0, type.find('-'));
  for (char& c : type) c = static_cast<char>(std::toupper(static_cast<unsigned char>(c)));
  return type;
}

sdk::MachineType describe_slice(const Slice& slice) {
  return {.name = slice.type,
          .resources = {{"TPU", slice.chips_per_host},
                        {"accelerator_type:TPU-" + gpu_model(slice.generation), 1}},
          .first_host_resources = {{"TPU-" + slice.type + "-head", 1}},
          .group_size = slice.hosts};
}

sdk::MachineType describe_vm(const Json& machine_type, const Json& attached) {
  // Ray keeps 30% of the memory for its object store.
  const double memory = std::floor(machine_type.value("memoryMb", 0.0) * 1024 * 1024 * 0.7);
  sdk::MachineType described{
      .name = text_of(machine_type, "name"),
      .resources = {{"CPU", machine_type.value("guestCpus", 0.0)}, {"memory", memory}}};
  // GPUs that come with the machine type may be listed in the request again.
  const bool built_in = machine_type.contains("accelerators");
  for (const Json& gpu : built_in ? machine_type["accelerators"] : attached) {
    const std::string type =
        last_segment(text_of(gpu, built_in ? "guestAcceleratorType" : "acceleratorType"));
    const Json& count = field(gpu, built_in ? "guestAcceleratorCount" : "acceleratorCount");
    if (!type.starts_with("nvidia-")) continue;
    described.resources["GPU"] +=
        count.is_number() ? count.get<double>() : std::strtod(text_of(count).c_str(), nullptr);
    described.resources["accelerator_type:" + gpu_model(type)] = 1;
  }
  return described;
}

class Gcp final : public sdk::Provider {
 public:
  explicit Gcp(const sdk::Context& context) : context_(context) {}

  sdk::Description describe() override {
    const bool has_token =
        text_of(context_.cluster().provider, "gcp_credentials", "type") == "credentials_token";
    return {{.validate = true,
             .prepare = true,
             .cleanup = true,
             .preview = true,
             .find = true,
             .stop = true,
             .connect = true,
             .machine_types = true,
             .configure = true,
             .external_addresses = true,
             .public_keys = true,
             .keep_stopped = field(context_.cluster().provider, "cache_stopped_nodes") == true},
            config_keys(),
            {"CLOUDSDK_API_ENDPOINT_OVERRIDES_COMPUTE", "CLOUDSDK_API_ENDPOINT_OVERRIDES_TPU",
             "CLOUDSDK_API_ENDPOINT_OVERRIDES_IAM",
             "CLOUDSDK_API_ENDPOINT_OVERRIDES_CLOUDRESOURCEMANAGER"},
            {{"GOOGLE_APPLICATION_CREDENTIALS", default_file()}},
            has_token ? "provider.gcp_credentials is an access token" : ""};
  }

  std::vector<sdk::Problem> validate(const Json& file) override {
    std::vector<sdk::Problem> problems;
    read_settings(context_.cluster(), problems);
    for (const auto& [name, type] : field(file, "available_node_types").items()) {
      check_config(field(type, "node_config"), {"available_node_types", name, "node_config"},
                   problems);
    }
    return problems;
  }

  sdk::NodeConfigs prepare(const sdk::PrepareRequest& request) override {
    return prepare_cluster(cloud().api, cloud().firewall, request);
  }

  void cleanup(const sdk::CleanupRequest& request) override {
    if (request.purge) cloud().firewall.remove();
  }

  Strings preview(std::span<const sdk::LaunchRequest> launches) override {
    SkippedChecks skipped(context_);
    skipped.attempt([&] { check_launches(cloud().api, launches, skipped); });
    return skipped.warnings();
  }

  std::vector<sdk::Node> list(const sdk::Tags& filter) override {
    std::vector<sdk::Node> nodes;
    Machines& machines = cloud().machines;
    for (const Machine& machine : machines.all()) {
      std::ranges::copy_if(machines.nodes_of(machine), std::back_inserter(nodes),
                           [&](const sdk::Node& node) { return sdk::matches(node.tags, filter); });
    }
    return nodes;
  }

  sdk::Launched launch(const sdk::LaunchRequest& request) override {
    auto& launches = cloud().launches;
    const auto launch = launches.try_emplace(request.token, cloud().api, cloud().machines, request);
    if (const auto unfinished = launch.first->second.advance()) throw Error(*unfinished);
    return launches.extract(launch.first).mapped().result();
  }

  sdk::Found find(std::span<const NodeId> ids) override { return cloud().machines.find(ids); }
  sdk::Failures set_tags(std::span<const sdk::TagChange> changes) override {
    return cloud().machines.set_tags(changes);
  }
  sdk::Failures terminate(std::span<const NodeId> ids) override {
    return cloud().machines.terminate(ids);
  }
  sdk::Failures stop(std::span<const NodeId> ids) override { return cloud().machines.stop(ids); }
  sdk::Failures start(std::span<const NodeId> ids) override { return cloud().machines.start(ids); }

  /// Nodes that Ray launched admit the key that Ray made, and not ours.
  std::map<NodeId, sdk::Access> connect(std::span<const sdk::Node> nodes) override {
    std::map<NodeId, sdk::Access> access;
    for (const sdk::Node& node : nodes) {
      if (field(node.details, "launched_by_ray") != true) continue;
      if (const std::string key = rays_key(); !key.empty()) access[node.id].ssh.private_key = key;
    }
    return access;
  }

  std::map<std::string, sdk::MachineType> machine_types(const sdk::NodeConfigs& configs) override {
    std::map<std::string, sdk::MachineType> types;
    std::map<std::string, Json> vms;
    for (const auto& [name, config] : configs) {
      if (!is_tpu(config)) {
        vms[name] = template_of(cloud().api, config);
        vms[name].update(normalized(config));
      } else if (const auto slice = slice_of(config)) {
        types[name] = describe_slice(*slice);
      }
    }
    if (vms.empty()) return types;

    Api& api = cloud().api;
    for (const std::string& zone : api.settings().zones) {
      std::vector<Call> calls;
      for (const auto& [name, vm] : vms) {
        calls.push_back({.path = text_of(placed_in(vm, api.project(), zone), "machineType")});
      }
      auto vm = vms.begin();
      for (const Reply& reply : api.send_all(calls)) {
        if (reply.missing()) {
          ++vm;
          continue;
        }
        types[vm->first] = describe_vm(reply.value(), field(vm->second, "guestAccelerators"));
        vm = vms.erase(vm);
      }
    }
    return types;
  }

  sdk::Configuration configure(const sdk::ConfigureRequest& request) override {
    return configure_machine(context_, request);
  }
  std::vector<sdk::MachineType> offers(const std::string& machine_type) override {
    return list_offers(cloud().api, machine_type);
  }

 private:
  /// All that needs valid settings and credentials.
  struct Cloud {
    Cloud(const sdk::Context& context, Settings settings, bool tpus)
        : api(context, std::move(settings)), machines(api, tpus), firewall(api) {}

    Api api;
    Machines machines;
    Firewall firewall;
    std::map<std::string, Launch> launches;  ///< Unfinished ones, by token.
  };

  Cloud& cloud() {
    if (cloud_) return *cloud_;
    const sdk::Cluster& cluster = context_.cluster();
    std::vector<sdk::Problem> problems;
    Settings settings = read_settings(cluster, problems);
    for (const sdk::Problem& problem : problems) {
      if (!problem.warning) throw Error(Code::invalid, problem.message, problem.hint);
    }
    const bool tpus =
        std::ranges::any_of(cluster.node_configs, [](auto& type) { return is_tpu(type.second); });
    return cloud_.emplace(context_, std::move(settings), tpus);
  }

  std::string rays_key() {
    Api& api = cloud().api;
    if (api.settings().own_key) return {};
    const std::string stem = environment("HOME") + "/.ssh/ray-autoscaler_gcp_" +
                             api.settings().region + "_" + api.project() + "_" +
                             api.settings().ssh_user + "_";
    for (int i = 0; i < 10; ++i) {
      // Ray 2.54 adds no suffix, and earlier versions added ".pem".
      for (const char* suffix : {"", ".pem"}) {
        std::string path = stem + std::to_string(i) + suffix;
        if (std::error_code unreadable; std::filesystem::exists(path, unreadable)) return path;
      }
    }
    return {};
  }

  const sdk::Context& context_;
  std::optional<Cloud> cloud_;
};

}  // namespace
}  // namespace clusterhost::gcp

CLUSTERHOST_PROVIDER(clusterhost::gcp::Gcp, "gcp", CLUSTERHOST_VERSION)
