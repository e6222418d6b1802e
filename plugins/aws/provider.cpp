// The AWS provider: what it declares, what it checks offline, and where each verb is done.
#include "configure.hpp"
#include "credentials.hpp"
#include "identity.hpp"
#include "launch.hpp"
#include "network.hpp"
#include "preview.hpp"
#include "shapes.hpp"

namespace aws {
namespace {

using Ids = std::span<const sdk::NodeId>;

Strings operator/(Strings path, const std::string& key) {
  path.push_back(key);
  return path;
}

/// Checks a mapping whose members have the types of shapes.inc. Unknown members only warn.
void check_section(const Json& section, const Params& types, const Strings& path,
                   Problems& problems) {
  if (section.is_null()) return;
  if (!section.is_object()) return problems.push_back({path, "expected a mapping"});
  Strings known;
  for (const auto& [key, type] : types) known.push_back(key);
  for (const auto& [key, value] : section.get_ref<const Json::object_t&>()) {
    if (!types.contains(key)) {
      problems.emplace_back(unknown_key(path / key, known)).warning = true;
    } else if (!value.is_null()) {
      check_shape(types.at(key), value, path / key, problems);
    }
  }
}

void check_provider(const Json& provider, Problems& problems) {
  const Strings path{"provider"};
  const std::string region = text_of(provider, "region");
  if (const std::string fault = region_fault(region); !fault.empty()) {
    problems.push_back({provider.contains("region") ? path / "region" : path, fault,
                        "write, for example, region: us-west-2"});
  } else {
    for (const auto& zone : split(text_of(provider, "availability_zone"), ',')) {
      if (zone.starts_with(region) && zone != region) continue;
      problems.push_back({path / "availability_zone", zone + " is not a zone of " + region,
                          "its zones have names like " + region + "a"});
    }
  }
  if (const Json& zones = field(provider, "availability_zone");
      !zones.is_null() && !zones.is_string()) {
    problems.push_back({path / "availability_zone", "expected text",
                        "separate zones with commas: us-west-2a,us-west-2b"});
  }
  if (const Json& keep = field(provider, "cache_stopped_nodes"); !keep.is_null()) {
    check_shape("boolean", keep, path / "cache_stopped_nodes", problems);
  }
  const auto section = [&](const char* key, const Params& types) {
    check_section(field(provider, key), types, path / key, problems);
  };
  section("key_pair", {{"key_name", "string"}});
  section("security_group", {{"GroupName", "string"}, {"IpPermissions", "[IpPermission]"}});
  section("aws_credentials", {{"aws_access_key_id", "string"},
                              {"aws_secret_access_key", "string"},
                              {"aws_session_token", "string"}});
  if (provider.contains("cloudwatch")) {
    problems.push_back({path / "cloudwatch", "CloudWatch is not set up by this provider",
                        "install its agent in setup_commands", true});
  }
}

void check_interfaces(const Json& config, const Strings& path, Problems& problems) {
  const Json& interfaces = field(config, "NetworkInterfaces");
  if (interfaces.empty()) return;
  for (const char* key : {"SubnetId", "SubnetIds", "SecurityGroupIds", "SecurityGroups"}) {
    if (field(config, key).empty()) continue;
    problems.push_back({path / key, std::string(key) + " cannot be used with NetworkInterfaces",
                        "give each interface its SubnetId and Groups"});
  }
  for (std::size_t i = 0; i < interfaces.size(); ++i) {
    const Json& interface = interfaces[i];
    if (interface.contains("NetworkInterfaceId")) continue;
    if (field(interface, "SubnetId").empty() || field(interface, "Groups").empty()) {
      problems.push_back({path / "NetworkInterfaces" / std::to_string(i),
                          "a new network interface needs a SubnetId and Groups"});
    }
  }
}

void check_tags(const Json& config, const Strings& path, Problems& problems) {
  const Strings reserved{sdk::tag::cluster,  sdk::tag::kind,  sdk::tag::node_type,
                         sdk::tag::status,   sdk::tag::token, "clusterhost-life",
                         "clusterhost-owner"};
  for (const Json& specification : field(config, "TagSpecifications")) {
    if (field(specification, "ResourceType") != "instance") continue;
    for (const Json& tag : field(specification, "Tags")) {
      const std::string key = text_of(tag, "Key");
      if (!has(reserved, key)) continue;
      problems.push_back({path / "TagSpecifications", "the tag " + key + " is ignored",
                          "clusterhost sets it, and finds its nodes by it", true});
    }
  }
}

void check_node_config(const Json& config, const Strings& path, Problems& problems) {
  const std::size_t before = problems.size();
  Json request = config;
  if (request.contains("SubnetIds")) {
    if (!request["SubnetIds"].is_null()) {
      check_shape("[string]", request["SubnetIds"], path / "SubnetIds", problems);
    }
    request.erase("SubnetIds");
  }
  check_shape("RunInstancesRequest", request, path, problems);
  if (problems.size() > before) return;

  check_interfaces(config, path, problems);
  check_tags(config, path, problems);
  if (!field(config, "SubnetId").empty() && !field(config, "SubnetIds").empty()) {
    problems.push_back(
        {path / "SubnetId", "SubnetId is ignored, as there are SubnetIds", "", true});
  }
  for (const char* key : {"MinCount", "MaxCount", "ClientToken"}) {
    if (!config.contains(key)) continue;
    problems.push_back(
        {path / key, std::string(key) + " is ignored", "it is set for each launch", true});
  }
  if (!config.contains("InstanceType") && !config.contains("LaunchTemplate")) {
    problems.push_back({path, "this node type cannot be launched without an InstanceType",
                        "add one, such as InstanceType: m5.large", true});
  }
}

class Ec2 final : public sdk::Provider {
 public:
  explicit Ec2(const sdk::Context& context) : api_(context) {}

  sdk::Description describe() override {
    return {
        .capabilities = {.validate = true,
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
                         .keep_stopped =
                             field(api_.cluster().provider, "cache_stopped_nodes") != false},
        .config_keys =
            {{"region", "The AWS region. Required."},
             {"availability_zone", "Zones to launch in, best first, separated by commas."},
             {"cache_stopped_nodes", "Stop on-demand nodes and reuse them later. Default: true."},
             {"security_group", "The GroupName and further IpPermissions of the cluster's group."},
             {"key_pair", "key_name: how the name of the cluster's key pair begins."},
             {"aws_credentials", "aws_access_key_id, aws_secret_access_key, aws_session_token."},
             {"manages_clusters",
              "The head's role may also run the clusters whose names begin so."},
             {"cloudwatch", "Ignored."}},
        .credential_variables = {"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN",
                                 "AWS_PROFILE", "AWS_DEFAULT_PROFILE", "AWS_ENDPOINT_URL",
                                 "AWS_ENDPOINT_URL_EC2", "AWS_ENDPOINT_URL_IAM",
                                 "AWS_ENDPOINT_URL_SSM", "AWS_ENDPOINT_URL_STS",
                                 "AWS_EC2_METADATA_DISABLED"},
        .credential_files = {{"AWS_CONFIG_FILE", config_file()},
                             {"AWS_SHARED_CREDENTIALS_FILE", credentials_file()}},
        .credentials_expire = why_credentials_expire(api_.cluster().provider)};
  }

  Problems validate(const Json& file) override {
    Problems problems;
    check_provider(field(file, "provider"), problems);
    for (const auto& type : field(file, "available_node_types").items()) {
      const Json& config = field(type.value(), "node_config");
      check_node_config(config.is_null() ? Json::object() : config,
                        {"available_node_types", type.key(), "node_config"}, problems);
    }
    return problems;
  }

  sdk::NodeConfigs prepare(const sdk::PrepareRequest& request) override {
    return aws::prepare(api_, instances_, request);
  }

  void cleanup(const sdk::CleanupRequest& request) override {
    if (!request.purge) return;
    remove_key_pairs(api_);
    remove_instance_profile(api_);
    remove_security_groups(api_, instances_);
  }

  Strings preview(std::span<const sdk::LaunchRequest> launches) override {
    return aws::preview(api_, instances_, launcher_, launches);
  }

  std::map<std::string, sdk::MachineType> machine_types(const sdk::NodeConfigs& configs) override {
    std::vector<Draft> drafts;
    for (const auto& [type, config] : configs) {
      drafts.push_back(config.contains("InstanceType") ? Draft{type, config}
                                                       : start_draft(api_, type, config));
    }
    const auto machines = describe_machines(api_, drafts);
    std::map<std::string, sdk::MachineType> types;
    for (const Draft& draft : drafts) {
      for (const auto& [name, machine] : machines) {
        if (draft["InstanceType"] == name) types[draft.type] = machine.type;
      }
    }
    return types;
  }

  sdk::Configuration configure(const sdk::ConfigureRequest& request) override {
    return aws::configure(api_.context(), request);
  }
  std::vector<sdk::MachineType> offers(const std::string& machine_type) override {
    return aws::offers(api_, machine_type);
  }

  std::map<sdk::NodeId, sdk::Access> connect(std::span<const sdk::Node> nodes) override {
    std::map<sdk::NodeId, sdk::Access> access;
    for (const auto& [name, path] : ray_keys(api_)) {
      for (const auto& node : nodes) {
        if (text_of(node.details, "key_name") == name) access[node.id].ssh.private_key = path;
      }
    }
    return access;
  }

  std::vector<sdk::Node> list(const sdk::Tags& filter) override { return instances_.list(filter); }
  sdk::Launched launch(const sdk::LaunchRequest& request) override {
    return launcher_.launch(request);
  }
  sdk::Failures set_tags(std::span<const sdk::TagChange> changes) override {
    return instances_.set_tags(changes);
  }
  sdk::Found find(Ids ids) override { return instances_.find({ids.begin(), ids.end()}); }
  sdk::Failures terminate(Ids ids) override {
    return instances_.terminate({ids.begin(), ids.end()});
  }
  sdk::Failures stop(Ids ids) override { return instances_.stop({ids.begin(), ids.end()}); }
  sdk::Failures start(Ids ids) override { return instances_.start({ids.begin(), ids.end()}); }

 private:
  Api api_;
  Instances instances_{api_};
  Launcher launcher_{api_, instances_};
};

}  // namespace
}  // namespace aws

CLUSTERHOST_PROVIDER(aws::Ec2, "aws", CLUSTERHOST_VERSION)
