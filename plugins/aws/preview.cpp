#include "preview.hpp"

#include "identity.hpp"
#include "network.hpp"

namespace aws {
namespace {

using Answers = std::map<Query, Answer>;

/// True if EC2 objects to a value in the request, and not to the caller or the action.
bool is_objection(const Refusal& refusal) {
  return refusal.failure().code == Code::invalid && refusal.code().starts_with("Invalid") &&
         refusal.code() != "InvalidAction";
}

/// The questions that are put to EC2 about one launch, and what follows from its answers.
class LaunchCheck {
 public:
  LaunchCheck(Api& api, Draft draft, SkippedChecks& skipped)
      : api_(api), draft_(std::move(draft)), skipped_(skipped) {
    ask("InstanceType", "DescribeInstanceTypes", {{"InstanceType.1", instance_type()}});
    Params zones = filters({{"instance-type", {instance_type()}}});
    zones["LocationType"] = "availability-zone";
    ask("zones", "DescribeInstanceTypeOfferings", zones);
    if (!draft_.lacks_image() && !image().starts_with("resolve:ssm:")) {
      ask("ImageId", "DescribeImages", {{"ImageId.1", image()}});
    }
    if (const std::string name = text_of(draft_["KeyName"]); !name.empty()) {
      ask("KeyName", "DescribeKeyPairs", {{"KeyName.1", name}});
    }
    if (const Strings groups = given_groups(draft_); !groups.empty()) {
      Params ids;
      add_list(ids, "GroupId", groups);
      ask("SecurityGroupIds", "DescribeSecurityGroups", ids);
    }
  }

  void add_dry_run(const Launcher& launcher, sdk::LaunchRequest request) {
    request.node_config = draft_.config;
    Params params = launcher.dry_run(request);
    // If a look-up was skipped, EC2 would object to what `prepare` is yet to fill in.
    const bool placed = !draft_.vpc.empty() || !draft_["NetworkInterfaces"].empty();
    if (placed && !draft_.lacks_image() && draft_["SecurityGroups"].empty()) {
      ask("dry run", "RunInstances", std::move(params));
    }
  }

  const std::map<std::string, Query>& queries() const { return queries_; }

  /// The dry run is last, since its answer does not say which key is at fault.
  void judge(const Answers& answers) const {
    const Xml machine = judge_instance_type(answers);
    judge_zones(look_up(answers, "zones"));
    judge_image(answers, machine);
    require(answers, "KeyName", "import that key pair, or leave KeyName out to have one made");
    require(answers, "SecurityGroupIds", missing_group_hint);
    judge_dry_run(answers);
  }

 private:
  std::string instance_type() const { return text_of(draft_["InstanceType"]); }
  std::string image() const { return text_of(draft_["ImageId"]); }
  void ask(const std::string& topic, const std::string& action, Params params) {
    queries_[topic] = {action, std::move(params)};
  }

  /// The answer's root, or an empty node if there is none. Throws EC2's objection if `objects`.
  Xml look_up(const Answers& answers, const std::string& topic, bool objects = false) const {
    if (!queries_.contains(topic)) return {};
    try {
      return answers.at(queries_.at(topic)).root();
    } catch (const Refusal& refusal) {
      if (objects && is_objection(refusal)) throw;
      if (refusal.code() != "DryRunOperation") skipped_.note(refusal.failure());
    } catch (const Error& error) {
      skipped_.note(error.failure());
    }
    return {};
  }

  Xml require(const Answers& answers, const std::string& key, const std::string& hint) const {
    try {
      return look_up(answers, key, true);
    } catch (const Refusal& refusal) {
      throw cannot_launch(draft_.type, key, refusal.what(), hint);
    }
  }

  Xml judge_instance_type(const Answers& answers) const {
    try {
      return look_up(answers, "InstanceType", true).first_element_by_path("instanceTypeSet/item");
    } catch (const Refusal&) {
      throw no_such_instance_type(api_, draft_);
    }
  }

  void judge_zones(Xml offerings) const {
    if (!offerings || !text_at(offerings, "nextToken").empty()) return;
    Strings offered;
    for (const Xml offering : items(offerings, "instanceTypeOfferingSet")) {
      offered.push_back(text_at(offering, "location"));
    }
    Strings allowed;
    for (const std::string zone : field(draft_.config, prepared::key, prepared::zones)) {
      if (has(offered, zone)) return;
      if (!has(allowed, zone)) allowed.push_back(zone);
    }
    if (allowed.empty()) return;
    std::ranges::sort(offered);
    std::ranges::sort(allowed);
    throw cannot_launch(draft_.type, "InstanceType",
                        instance_type() + " is not offered in " + join(allowed),
                        offered.empty() ? "choose another InstanceType or provider.region"
                                        : "it is offered in " + join(offered) +
                                              "; check provider.availability_zone and the subnets");
  }

  void judge_image(const Answers& answers, Xml machine) const {
    const std::string hint = "an ImageId belongs to one region: check it and provider.region";
    const Xml images = require(answers, "ImageId", hint);
    if (!images) return;
    // For a while, EC2 answers for a deregistered image with an empty list.
    const Xml found = images.first_element_by_path("imagesSet/item");
    if (text_at(found, "imageState") != "available") {
      throw cannot_launch(draft_.type, "ImageId", image() + " is not available",
                          "wait for the image if it is being made, or choose another");
    }
    const std::string architecture = text_at(found, "architecture");
    const Strings supported = texts(machine, "processorInfo/supportedArchitectures");
    if (!supported.empty() && !architecture.empty() && !has(supported, architecture)) {
      throw cannot_launch(draft_.type, "ImageId",
                          image() + " is for " + architecture + ", and " + instance_type() +
                              " runs " + join(supported),
                          "choose an image and an InstanceType of one architecture");
    }
    for (const Xml disk : items(found, "blockDeviceMapping")) judge_disk(disk);
  }

  void judge_disk(Xml images_disk) const {
    const std::string device = text_at(images_disk, "deviceName");
    const int least = images_disk.first_element_by_path("ebs/volumeSize").text().as_int();
    for (const Json& disk : draft_["BlockDeviceMappings"]) {
      const Json& size = field(disk, "Ebs", "VolumeSize");
      if (text_of(disk, "DeviceName") != device || !size.is_number() || size >= least ||
          !field(disk, "Ebs", "SnapshotId").is_null()) {
        continue;
      }
      throw cannot_launch(draft_.type, "BlockDeviceMappings",
                          device + " has " + size.dump() + " GB, too few for " + image(),
                          "give it a VolumeSize of at least " + std::to_string(least));
    }
  }

  void judge_dry_run(const Answers& answers) const {
    try {
      look_up(answers, "dry run", true);
    } catch (const Refusal& refusal) {
      const std::string words = lower(refusal.what());
      // The node that is to be replaced may hold the address or the interface.
      if (refusal.code().ends_with("InUse") || mentions(words, "in use")) return;
      // The VPC's default group stands in for the cluster's, and a shared VPC bars it.
      if (given_groups(draft_).empty() && mentions(words, "security group")) return;
      if (zonal(refusal, draft_.config)) return;
      throw cannot_launch(draft_.type, "", refusal.what(),
                          "EC2 refused a dry run of the request; correct what it names");
    }
  }

  Api& api_;
  Draft draft_;
  SkippedChecks& skipped_;
  std::map<std::string, Query> queries_;  ///< By key, or else by topic.
};

/// The configs as the file has them, with what `prepare` has looked up but not what it has made:
/// EC2 may not know that yet.
sdk::NodeConfigs configs_to_check(const sdk::Cluster& cluster,
                                  std::span<const sdk::LaunchRequest> launches) {
  sdk::NodeConfigs configs;
  for (const auto& launch : launches) {
    Json& config = configs[launch.node_type] = launch.node_config;
    const Json& notes = field(launch.node_config, prepared::key);
    for (const auto& member : field(notes, prepared::supplied).items()) config.erase(member.key());
    // Until `prepare` has chosen the VPC, the other types have a say in it.
    if (notes.is_null()) configs.insert(cluster.node_configs.begin(), cluster.node_configs.end());
  }
  return configs;
}

}  // namespace

Strings preview(Api& api, Instances& instances, const Launcher& launcher,
                std::span<const sdk::LaunchRequest> launches) {
  SkippedChecks skipped(api.context());
  skipped.attempt([&] {
    std::string head_type;
    for (const auto& launch : launches) {
      if (sdk::matches(launch.tags, {{sdk::tag::kind, "head"}})) head_type = launch.node_type;
    }
    std::vector<Draft> drafts = start_drafts(api, configs_to_check(api.cluster(), launches));
    skipped.attempt([&] { choose_subnets(api, instances, drafts, head_type); });
    std::erase_if(drafts, [&](const Draft& draft) {
      return std::ranges::count(launches, draft.type, &sdk::LaunchRequest::node_type) == 0;
    });
    skipped.attempt([&] { resolve_group_names(api, drafts); });
    skipped.attempt([&] { choose_images(api, drafts); });
    skipped.attempt([&] { given_roles(api, drafts); });

    std::vector<LaunchCheck> checks;
    Answers answers;
    for (const auto& launch : launches) {
      const Draft& draft = *std::ranges::find(drafts, launch.node_type, &Draft::type);
      LaunchCheck& check = checks.emplace_back(api, draft, skipped);
      skipped.attempt([&] { check.add_dry_run(launcher, launch); });
      for (const auto& [topic, query] : check.queries()) answers[query];
    }
    std::vector<Query> queries;
    for (const auto& [query, answer] : answers) queries.push_back(query);
    const std::vector<Answer> replies = api.ec2_all(queries);
    for (std::size_t i = 0; i < queries.size(); ++i) answers[queries[i]] = replies[i];
    for (const LaunchCheck& check : checks) check.judge(answers);
  });
  return skipped.warnings();
}

}  // namespace aws
