#include "identity.hpp"

#include <unistd.h>

#include "policy.hpp"

namespace aws {
namespace {

constexpr const char* policy_name = "clusterhost-head";

std::string key_base_name(const Api& api) {
  return text_of(field(api.cluster().provider, "key_pair"), "key_name");
}

std::string import_key_pair(Api& api, const std::string& name, const std::string& key) {
  Params params{{"KeyName", name}, {"PublicKeyMaterial", to_base64(key)}};
  add_owner_tags(params, "key-pair", api.cluster());
  try {
    api.ec2("ImportKeyPair", params);
    api.context().log(sdk::Level::info, "imported key pair " + name);
  } catch (const Refusal& refusal) {
    if (refusal.code() != "InvalidKeyPair.Duplicate") throw;
  }
  return name;
}

/// Empty if there is none to be had, and user data alone must carry the key.
std::string key_pair_name(Api& api, const sdk::PrepareRequest& request) {
  Strings names;
  for (const auto& [name, path] : ray_keys(api)) names.push_back(name);
  const Strings words = split(request.public_key, ' ');
  const bool importable = words.size() >= 2 && (words[0] == "ssh-ed25519" || words[0] == "ssh-rsa");
  if (importable) {
    // The name follows from the key, so a pair of that name holds that key.
    const std::string base = key_base_name(api);
    names.push_back(resource_name(base.empty() ? "clusterhost" : base, api.cluster(), words[1]));
  }
  if (names.empty()) return "";

  const Reply reply = api.ec2("DescribeKeyPairs", filters({{"key-name", names}}));
  for (const auto& name : names) {
    for (const Xml pair : items(reply.root, "keySet")) {
      if (text_at(pair, "keyName") == name) return name;
    }
  }
  if (!importable || request.read_only) return "";
  return import_key_pair(api, names.back(), words[0] + " " + words[1]);
}

/// Of both the role and its profile. IAM is global, and a cluster's name is regional.
std::string role_name(const Api& api) {
  return resource_name("clusterhost", api.cluster(), api.region());
}

/// Makes an IAM call. False if it is refused with `harmless`.
bool attempt(Api& api, const std::string& action, const Params& params, const char* harmless) {
  try {
    api.iam(action, params);
    return true;
  } catch (const Refusal& refusal) {
    if (refusal.code() != harmless) throw;
    return false;
  }
}

/// The ARN of the role in an instance profile. Empty if either does not exist.
std::string role_in(Api& api, const std::string& profile) {
  try {
    const Reply reply = api.iam("GetInstanceProfile", {{"InstanceProfileName", profile}});
    return text_at(reply.root, "GetInstanceProfileResult/InstanceProfile/Roles/member/Arn");
  } catch (const Refusal& refusal) {
    if (refusal.code() != "NoSuchEntity") throw;
    return "";
  }
}

Json policy_for(Api& api, const std::vector<Draft>& drafts) {
  return head_policy(api, drafts, role_name(api), given_roles(api, drafts));
}

void put_policy(Api& api, const Json& policy) {
  api.iam("PutRolePolicy", {{"RoleName", role_name(api)},
                            {"PolicyName", policy_name},
                            {"PolicyDocument", policy.dump()}});
}

/// The role joins the profile last, so a profile that has one is complete.
void create_profile(Api& api, const Json& policy) {
  const std::string name = role_name(api);
  const std::string ec2 =
      api.partition().name == "aws-cn" ? "ec2.amazonaws.com.cn" : "ec2.amazonaws.com";
  const Json trust{{"Version", "2012-10-17"},
                   {"Statement", Json::array({{{"Effect", "Allow"},
                                               {"Principal", {{"Service", ec2}}},
                                               {"Action", "sts:AssumeRole"}}})}};
  attempt(api, "CreateRole", {{"RoleName", name}, {"AssumeRolePolicyDocument", trust.dump()}},
          "EntityAlreadyExists");
  attempt(api, "CreateInstanceProfile", {{"InstanceProfileName", name}}, "EntityAlreadyExists");
  try {
    put_policy(api, policy);
    // A profile holds one role, so the limit means that it has this one.
    attempt(api, "AddRoleToInstanceProfile", {{"InstanceProfileName", name}, {"RoleName", name}},
            "LimitExceeded");
  } catch (const Refusal& refusal) {
    if (refusal.code() != "NoSuchEntity") throw;
    throw still_spreading("the head's role", refusal);
  }
  api.context().log(sdk::Level::info, "created role and instance profile " + name);
}

/// Empty if there is none and none may be made.
std::string profile_name(Api& api, const std::vector<Draft>& drafts, bool read_only) {
  std::string own = role_name(api);
  if (!role_in(api, own).empty()) {
    try {
      if (!read_only) put_policy(api, policy_for(api, drafts));
    } catch (const Refusal& refusal) {
      if (!refusal.denied()) throw;
      api.context().log(sdk::Level::warning,
                        std::string("the head's role stays as it is: ") + refusal.what());
    }
    return own;
  }
  if (managed_prefix(api).empty() && !role_in(api, ray_profile).empty()) return ray_profile;
  if (read_only) return "";
  create_profile(api, policy_for(api, drafts));
  return own;
}

}  // namespace

std::vector<std::pair<std::string, std::string>> ray_keys(const Api& api) {
  std::vector<std::pair<std::string, std::string>> keys;
  if (!text_of(api.cluster().auth, "ssh_private_key").empty()) return keys;
  const std::string base = key_base_name(api);
  const std::string region = api.region();
  for (int i = 0; i < 600; ++i) {
    const std::string number = std::to_string(i);
    const std::string name = base.empty() ? "ray-autoscaler_" + (i ? number + "_" : "") + region
                                          : base + (i ? "_key-" + number : "");
    const std::string path = environment("HOME") + "/.ssh/" + name + ".pem";
    if (access(path.c_str(), R_OK) == 0) keys.emplace_back(name, path);
  }
  return keys;
}

void provide_key_pair(Api& api, std::vector<Draft>& drafts, const sdk::PrepareRequest& request) {
  const bool own_key = !text_of(api.cluster().auth, "ssh_private_key").empty();
  std::optional<std::string> name;
  for (Draft& draft : drafts) {
    // Ray takes user data to install the file's key, so such users may lack rights to key pairs.
    if (!draft["KeyName"].is_null() || (own_key && !draft["UserData"].is_null())) continue;
    if (!name) name = key_pair_name(api, request);
    if (!name->empty()) draft.supply("KeyName", *name);
  }
}

void remove_key_pairs(Api& api) {
  const Reply reply = api.ec2("DescribeKeyPairs", owner_filters(api.cluster()));
  for (const Xml pair : items(reply.root, "keySet")) {
    if (!sdk::matches(tags_of(pair), owner_tags(api.cluster()))) continue;
    const std::string name = text_at(pair, "keyName");
    api.ec2("DeleteKeyPair", {{"KeyName", name}});
    api.context().log(sdk::Level::info, "deleted key pair " + name);
  }
}

std::set<std::string> given_roles(Api& api, const std::vector<Draft>& drafts) {
  std::set<std::string> roles;
  for (const Draft& draft : drafts) {
    const Json& profile = draft["IamInstanceProfile"];
    const std::string arn = text_of(profile, "Arn");
    const auto name = arn.empty() ? text_of(profile, "Name") : arn.substr(arn.rfind('/') + 1);
    if (name.empty()) continue;
    const std::string role = role_in(api, name);
    if (role.empty()) {
      throw cannot_launch(draft.type, "IamInstanceProfile",
                          "there is no instance profile with a role named " + name,
                          "name an instance profile, and not its role");
    }
    roles.insert(role);
  }
  return roles;
}

void provide_instance_profile(Api& api, std::vector<Draft>& drafts,
                              const sdk::PrepareRequest& request) {
  for (Draft& draft : drafts) {
    if (draft.type != request.head_node_type || !draft["IamInstanceProfile"].empty()) continue;
    try {
      const std::string name = profile_name(api, drafts, request.read_only);
      if (!name.empty()) draft.supply("IamInstanceProfile", {{"Name", name}});
    } catch (const Refusal& refusal) {
      if (!refusal.denied()) throw;
      // A head with Ray's role may not read IAM, and launches only workers.
      if (request.read_only) {
        draft.config[prepared::key][prepared::no_profile] = refusal.what();
        return;
      }
      throw Error(
          Code::auth, refusal.what(),
          "give the head's node_config an IamInstanceProfile, or " + refusal.failure().hint);
    }
  }
}

void remove_instance_profile(Api& api) {
  const std::string name = role_name(api);
  const Params role{{"RoleName", name}};
  try {
    if (!attempt(api, "GetRole", role, "NoSuchEntity")) return;
  } catch (const Refusal& refusal) {
    if (!refusal.denied()) throw;
    // Those who bring their own profile need no IAM rights at all.
    api.context().log(sdk::Level::warning,
                      "cannot tell if there is a role " + name + ": " + refusal.what());
    return;
  }
  attempt(api, "RemoveRoleFromInstanceProfile", {{"InstanceProfileName", name}, {"RoleName", name}},
          "NoSuchEntity");
  attempt(api, "DeleteInstanceProfile", {{"InstanceProfileName", name}}, "NoSuchEntity");
  attempt(api, "DeleteRolePolicy", {{"RoleName", name}, {"PolicyName", policy_name}},
          "NoSuchEntity");
  if (attempt(api, "DeleteRole", role, "DeleteConflict")) {
    api.context().log(sdk::Level::info, "deleted role and instance profile " + name);
  } else {
    api.context().log(sdk::Level::warning,
                      "role " + name + " stays, because other policies have been added to it");
  }
}

}  // namespace aws
