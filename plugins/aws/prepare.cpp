#include "prepare.hpp"

#include <set>

#include "identity.hpp"
#include "network.hpp"
#include "shapes.hpp"

namespace aws {
namespace {

Json read_template(Xml data) {
  Json members = Json::object();
  const auto take = [&](const char* pointer, const char* path) {
    const std::string value = text_at(data, path);
    if (!value.empty()) members[Json::json_pointer(pointer)] = value;
  };
  take("/ImageId", "imageId");
  take("/InstanceType", "instanceType");
  take("/KeyName", "keyName");
  take("/UserData", "userData");
  take("/IamInstanceProfile/Arn", "iamInstanceProfile/arn");
  take("/IamInstanceProfile/Name", "iamInstanceProfile/name");
  take("/InstanceMarketOptions/MarketType", "instanceMarketOptions/marketType");
  take("/InstanceMarketOptions/SpotOptions/SpotInstanceType",
       "instanceMarketOptions/spotOptions/spotInstanceType");
  take("/Placement/AvailabilityZone", "placement/availabilityZone");
  take("/Placement/AvailabilityZoneId", "placement/availabilityZoneId");
  members["SecurityGroupIds"] = texts(data, "securityGroupIdSet");
  members["SecurityGroups"] = texts(data, "securityGroupSet");
  for (const Xml interface : items(data, "networkInterfaceSet")) {
    members["NetworkInterfaces"].push_back(
        {{"SubnetId", text_at(interface, "subnetId")}, {"Groups", texts(interface, "groupSet")}});
  }
  return members;
}

Machine read_machine(Xml type) {
  const auto number = [](Xml node, const char* path) {
    return node.first_element_by_path(path).text().as_double();
  };
  Machine machine{.type = {.name = text_at(type, "instanceType")},
                  .arm = has(texts(type, "processorInfo/supportedArchitectures"), "arm64")};
  sdk::Resources& resources = machine.type.resources;
  resources["CPU"] = number(type, "vCpuInfo/defaultVCpus");
  // Ray keeps the other 30% for its object store.
  resources["memory"] = std::floor(number(type, "memoryInfo/sizeInMiB") * 1024 * 1024 * 0.7);
  const auto add = [&](const char* resource, double count, const std::string& model) {
    if (count <= 0) return;
    resources[resource] += count;
    resources["accelerator_type:" + model] = 1;
  };
  for (const Xml gpu : items(type, "gpuInfo/gpus")) {
    add("GPU", number(gpu, "count"), text_at(gpu, "name"));
  }
  for (const Xml device : items(type, "neuronInfo/neuronDevices")) {
    add("neuron_cores", number(device, "count") * number(device, "coreInfo/count"),
        "aws-neuron-core");
  }
  return machine;
}

}  // namespace

Error no_such_instance_type(Api& api, const Draft& draft) {
  const std::string name = text_of(draft["InstanceType"]);
  Strings family;
  try {
    api.describe(
        "DescribeInstanceTypes",
        filters({{"instance-type", {name.substr(0, name.find('.')) + ".*"}}}), "instanceTypeSet",
        [&](Xml type) { family.push_back(text_at(type, "instanceType")); }, 100);
  } catch (const Error& error) {
    api.context().log(sdk::Level::debug, std::string("no suggestion: ") + error.what());
  }
  const std::string guess = closest(name, family);
  return cannot_launch(
      draft.type, "InstanceType", api.region() + " has no instance type " + name,
      guess.empty() ? "check InstanceType and provider.region" : "did you mean \"" + guess + "\"?");
}

void choose_images(Api& api, std::vector<Draft>& drafts) {
  if (std::ranges::none_of(drafts, &Draft::lacks_image)) return;
  const auto machines = describe_machines(api, drafts);
  std::map<bool, std::string> images;
  for (Draft& draft : drafts) {
    if (!draft.lacks_image()) continue;
    const auto name = draft["InstanceType"].get<std::string>();
    if (!machines.contains(name)) throw no_such_instance_type(api, draft);
    const bool arm = machines.at(name).arm;
    if (!images.contains(arm)) images[arm] = default_image(api, arm);
    draft.config["ImageId"] = images[arm];
  }
}

std::string default_image(Api& api, bool arm) {
  try {
    return api.ssm_parameter(std::string("/aws/service/deeplearning/ami/") +
                             (arm ? "arm64" : "x86_64") +
                             "/base-oss-nvidia-driver-gpu-ubuntu-22.04/latest/ami-id");
  } catch (const Refusal& refusal) {
    if (!refusal.denied() && refusal.code() != "ParameterNotFound") throw;
    // A role that was made for Ray may read all of EC2, and nothing of SSM.
    Params params = filters({{"name",
                              {std::string("Deep Learning ") + (arm ? "ARM64 " : "") +
                               "Base OSS Nvidia Driver GPU AMI (Ubuntu 22.04) ????????"}}});
    params["Owner.1"] = "amazon";
    std::map<std::string, std::string> by_date;
    api.describe("DescribeImages", params, "imagesSet", [&](Xml image) {
      by_date[text_at(image, "creationDate")] = text_at(image, "imageId");
    });
    if (!by_date.empty()) return by_date.rbegin()->second;
    throw Error(Code::invalid, "found no default image for " + api.region() + ": " + refusal.what(),
                "give each node_config an ImageId");
  }
}

const Json& Draft::operator[](const std::string& key) const {
  const Json& own = field(config, key);
  const bool blank = own.is_string() ? text_of(config, key).empty() : own.empty();
  return blank ? field(inherited, key) : own;
}

bool Draft::lacks_image() const {
  const std::string image = text_of((*this)["ImageId"]);
  return image.empty() || lower(image) == "latest_dlami";
}

void Draft::supply(const std::string& key, Json value) {
  config[key] = std::move(value);
  config[prepared::key][prepared::supplied][key] = true;
}

Draft start_draft(Api& api, const std::string& type, const Json& config) {
  Draft draft{.type = type, .config = config};
  Json wanted = field(config, "LaunchTemplate");
  if (wanted.empty()) return draft;
  if (field(wanted, "Version").is_null()) wanted["Version"] = "$Default";
  Params params;
  encode("LaunchTemplateSpecification", wanted, "", params);
  const std::string version = params.extract("Version").mapped();
  params["LaunchTemplateVersion.1"] = version;
  const auto missing = [&](const std::string& reason) {
    return cannot_launch(type, "LaunchTemplate", reason,
                         "check the template's name and Version, and provider.region");
  };
  Reply reply;
  try {
    reply = api.ec2("DescribeLaunchTemplateVersions", params);
  } catch (const Refusal& refusal) {
    if (!refusal.code().starts_with("InvalidLaunchTemplate")) throw;
    throw missing(refusal.what());
  }
  const Xml found = reply.root.first_element_by_path("launchTemplateVersionSet/item");
  if (!found) throw missing("the template has no version " + version);
  draft.inherited = read_template(found.child("launchTemplateData"));
  // What is launched is then what was read, whoever edits the template meanwhile.
  draft.config["LaunchTemplate"]["Version"] = text_at(found, "versionNumber");
  draft.config[prepared::key][prepared::template_user_data] = field(draft.inherited, "UserData");
  return draft;
}

std::vector<Draft> start_drafts(Api& api, const sdk::NodeConfigs& configs) {
  std::vector<Draft> drafts;
  for (const auto& [type, config] : configs) {
    if (drafts.emplace_back(start_draft(api, type, config))["InstanceType"].is_null()) {
      throw Error(Code::invalid, "node type " + type + " has no InstanceType",
                  "add one to its node_config, such as InstanceType: m5.large");
    }
  }
  return drafts;
}

sdk::Tags owner_tags(const sdk::Cluster& cluster) {
  return {{sdk::tag::cluster, cluster.name}, {"clusterhost-owned", "true"}};
}

void add_owner_tags(Params& params, const std::string& resource_type, const sdk::Cluster& cluster) {
  params["TagSpecification.1.ResourceType"] = resource_type;
  add_tags(params, "TagSpecification.1.Tag", owner_tags(cluster));
}

Params owner_filters(const sdk::Cluster& cluster) {
  std::map<std::string, Strings> by_name;
  for (const auto& [key, value] : owner_tags(cluster)) by_name["tag:" + key] = {value};
  return filters(by_name);
}

std::string name_stem(const std::string& cluster) {
  std::string name = cluster.substr(0, 32);
  std::replace_if(
      name.begin(), name.end(), [](unsigned char c) { return c > 127 || !std::isalnum(c); }, '-');
  return name;
}

std::string resource_name(const std::string& prefix, const sdk::Cluster& cluster,
                          const std::string& salt) {
  return prefix + "-" + name_stem(cluster.name) + "-" + short_hash(cluster.name + "\n" + salt);
}

std::map<std::string, Machine> describe_machines(Api& api, const std::vector<Draft>& drafts) {
  std::set<std::string> names;
  for (const Draft& draft : drafts) {
    if (draft["InstanceType"].is_string()) names.insert(draft["InstanceType"].get<std::string>());
  }
  std::map<std::string, Machine> machines;
  for (const auto& some : chunks({names.begin(), names.end()}, 100)) {
    api.describe(
        "DescribeInstanceTypes", filters({{"instance-type", some}}), "instanceTypeSet",
        [&](Xml type) { machines[text_at(type, "instanceType")] = read_machine(type); }, 100);
  }
  return machines;
}

sdk::NodeConfigs prepare(Api& api, Instances& instances, const sdk::PrepareRequest& request) {
  // Whatever can show the file to be wrong comes before whatever creates.
  std::vector<Draft> drafts = start_drafts(api, request.node_configs);
  choose_subnets(api, instances, drafts, request.head_node_type);
  resolve_group_names(api, drafts);
  choose_images(api, drafts);

  // The profile is first because it takes longest to become usable.
  provide_instance_profile(api, drafts, request);
  provide_key_pair(api, drafts, request);
  provide_security_groups(api, drafts, request.read_only);

  sdk::NodeConfigs configs;
  for (Draft& draft : drafts) configs[draft.type] = std::move(draft.config);
  return configs;
}

}  // namespace aws
