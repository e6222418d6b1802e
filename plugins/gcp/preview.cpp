#include "preview.hpp"

#include "labels.hpp"
#include "node_config.hpp"

namespace clusterhost::gcp {
namespace {

/// A resource that a config names.
struct Reference {
  std::string key;     ///< Where in node_config.
  std::string path;    ///< From "projects/".
  std::string lister;  ///< The `gcloud compute` command that shows the choices.
  Service service = Service::compute;

  std::string hint() const { return "`gcloud compute " + lister + " list` shows what there is"; }
};

/// Google's records of some resources, each read once and all at the same time.
class Records {
 public:
  Records(Api& api, const std::vector<Reference>& references, SkippedChecks& skipped) {
    std::vector<Call> calls;
    for (const Reference& reference : references) {
      if (replies_.emplace(reference.path, Reply{}).second) {
        calls.push_back({reference.service, reference.path});
      }
    }
    const std::vector<Reply> replies = api.send_all(calls);
    for (std::size_t i = 0; i < calls.size(); ++i) {
      replies_[calls[i].path] = replies[i];
      if (const auto& refusal = replies[i].refusal) skipped.note(*refusal);
    }
  }

  /// Null if it could not be read.
  const Json& operator[](const std::string& path) const {
    static const Json null;
    return replies_.contains(path) ? replies_.at(path).body : null;
  }

  /// Google's words if it is sure that there is no such thing, or else empty.
  std::string absence(const Reference& reference) const {
    const auto& refusal = replies_.at(reference.path).refusal;
    const bool absent =
        refusal &&
        (refusal->code == Code::not_found ||
         (refusal->code == Code::invalid && mentions(refusal->message, "Invalid value")));
    return absent ? refusal->message : "";
  }

 private:
  std::map<std::string, Reply> replies_;
};

std::string indexed(const std::string& list, std::size_t index, const std::string& key) {
  return list + "[" + std::to_string(index) + "]." + key;
}

/// Empty if the disk has no image, or names it in a form that only Google can resolve.
std::string image_of(const Json& disk, const std::string& project) {
  const std::string image = text_of(disk, "initializeParams", "sourceImage");
  return mentions(image, "global/images/") ? resource_path(image, project) : "";
}

/// What a zone must offer for the config to launch there.
std::vector<Reference> zonal_references(const Json& config, const std::string& project,
                                        const std::string& zone) {
  std::vector<Reference> references;
  if (is_tpu(config)) {
    const auto add = [&](const std::string& key, const char* lister) {
      if (text_of(config, key).empty()) return;
      references.push_back(
          {key,
           "projects/" + project + "/locations/" + zone + "/" + key + "s/" + text_of(config, key),
           lister, Service::tpu});
    };
    add("acceleratorType", "tpus accelerator-types");
    add("runtimeVersion", "tpus tpu-vm versions");
    return references;
  }
  const auto add = [&](const std::string& key, const Json& path, const char* lister) {
    if (path.is_string()) references.push_back({key, resource_path(path, project), lister});
  };
  const Json placed = placed_in(config, project, zone);
  add("machineType", field(placed, "machineType"), "machine-types");
  const Json& gpus = field(placed, "guestAccelerators");
  for (std::size_t i = 0; i < gpus.size(); ++i) {
    add(indexed("guestAccelerators", i, "acceleratorType"), field(gpus[i], "acceleratorType"),
        "accelerator-types");
  }
  const Json& disks = field(placed, "disks");
  for (std::size_t i = 0; i < disks.size(); ++i) {
    add(indexed("disks", i, "initializeParams.diskType"),
        field(disks[i], "initializeParams", "diskType"), "disk-types");
  }
  return references;
}

/// What the config needs in whichever zone: its images and its networks.
std::vector<Reference> shared_references(const Json& config, const std::string& project,
                                         const std::string& region) {
  std::vector<Reference> references;
  const Json& disks = field(config, "disks");
  for (std::size_t i = 0; i < disks.size(); ++i) {
    if (const std::string image = image_of(disks[i], project); !image.empty()) {
      references.push_back({indexed("disks", i, "initializeParams.sourceImage"), image, "images"});
    }
  }
  const auto add_interface = [&](const std::string& prefix, const Json& interface) {
    const auto add = [&](const char* key, const std::string& collection, const char* lister) {
      const std::string name = text_of(interface, key);
      if (name.empty()) return;
      references.push_back({prefix + key,
                            resource_path(mentions(name, "/") ? name : collection + name, project),
                            lister});
    };
    add("network", "global/networks/", "networks");
    add("subnetwork", "regions/" + region + "/subnetworks/", "networks subnets");
  };
  add_interface("networkConfig.", field(config, "networkConfig"));
  for (const char* list : {"networkInterfaces", "networkConfigs"}) {
    const Json& interfaces = field(config, list);
    for (std::size_t i = 0; i < interfaces.size(); ++i) {
      add_interface(indexed(list, i, ""), interfaces[i]);
    }
  }
  return references;
}

/// Google writes a 64-bit integer as text, and reads it in either form.
double number_of(const Json& value) {
  return value.is_number() ? value.get<double>() : std::strtod(text_of(value).c_str(), nullptr);
}

/// One launch's config, as Google will see it.
struct Candidate {
  std::string type;
  Json config;

  void check_labels(sdk::Tags tags) const {
    Json labels = field(config, "labels");
    for (const auto& [key, value] : labels.items()) {
      // Google also takes lower-case letters beyond ASCII.
      const auto barred = [](unsigned char c) {
        return c < 128 && !std::islower(c) && !std::isdigit(c) && c != '-' && c != '_';
      };
      if (tags.contains(key) || std::ranges::none_of(key + text_of(value), barred)) continue;
      throw cannot_launch(type, "labels." + key, "Google does not allow this label",
                          "use only lower-case letters, digits, - and _");
    }
    tags[format_label] = "1";
    write_tags(labels, tags);
  }

  /// Returns the record of the machine type, or null.
  Json check_zones(Api& api, const Records& records) const {
    std::optional<Reference> culprit;
    std::string reasons;
    for (const std::string& zone : api.settings().zones) {
      const auto references = zonal_references(config, api.project(), zone);
      const auto absent = std::ranges::find_if(
          references, [&](const Reference& each) { return !records.absence(each).empty(); });
      if (absent == references.end()) {
        return records[text_of(placed_in(config, api.project(), zone), "machineType")];
      }
      if (!culprit) culprit = *absent;
      reasons += (reasons.empty() ? "" : "\n") + ("in " + zone + ", " + records.absence(*absent));
    }
    if (!culprit) return {};
    throw cannot_launch(type, culprit->key, reasons,
                        "check it and provider.availability_zone; " + culprit->hint());
  }

  void check_images(const std::string& project, const Records& records, const Json& machine) const {
    const auto is_known = [](const std::string& name) {
      return name == "ARM64" || name == "X86_64";
    };
    const Json& disks = field(config, "disks");
    for (std::size_t i = 0; i < disks.size(); ++i) {
      const Json& image = records[image_of(disks[i], project)];
      const std::string built_for = text_of(image, "architecture");
      const std::string runs = text_of(machine, "architecture");
      if (field(disks[i], "boot") == true && is_known(built_for) && is_known(runs) &&
          built_for != runs) {
        throw cannot_launch(type, indexed("disks", i, "initializeParams.sourceImage"),
                            text_of(image, "name") + " is for " + built_for + ", and " +
                                text_of(machine, "name") + " runs " + runs,
                            "choose an image and a machineType of one architecture");
      }
      const double size = number_of(field(disks[i], "initializeParams", "diskSizeGb"));
      if (size > 0 && size < number_of(field(image, "diskSizeGb"))) {
        throw cannot_launch(type, indexed("disks", i, "initializeParams.diskSizeGb"),
                            "the disk is too small for " + text_of(image, "name"),
                            "give it at least " + text_of(image, "diskSizeGb"));
      }
    }
  }

  void require(const Records& records, const Reference& reference) const {
    const std::string reason = records.absence(reference);
    if (!reason.empty()) throw cannot_launch(type, reference.key, reason, reference.hint());
  }
};

std::vector<Candidate> candidates_for(Api& api, std::span<const sdk::LaunchRequest> launches,
                                      SkippedChecks& skipped) {
  std::vector<Candidate> candidates;
  std::vector<Reference> templates;
  std::vector<std::size_t> users;
  for (const auto& launch : launches) {
    const std::string name = text_of(launch.node_config, "sourceInstanceTemplate");
    if (!name.empty()) {
      users.push_back(candidates.size());
      templates.push_back(
          {"sourceInstanceTemplate", resource_path(name, api.project()), "instance-templates"});
    }
    candidates.push_back({launch.node_type, normalized(launch.node_config)});
  }
  const Records records(api, templates, skipped);
  for (std::size_t i = 0; i < templates.size(); ++i) {
    Candidate& candidate = candidates[users[i]];
    candidate.require(records, templates[i]);
    Json merged = field(records[templates[i].path], "properties");
    merged.merge_patch(candidate.config);
    candidate.config = std::move(merged);
  }
  return candidates;
}

}  // namespace

void check_launches(Api& api, std::span<const sdk::LaunchRequest> launches,
                    SkippedChecks& skipped) {
  const std::string& project = api.project();
  const std::string& region = api.settings().region;
  const std::vector<Candidate> candidates = candidates_for(api, launches, skipped);
  std::vector<Reference> references;
  for (std::size_t i = 0; i < candidates.size(); ++i) {
    const Json& config = candidates[i].config;
    candidates[i].check_labels(launches[i].tags);
    std::ranges::move(shared_references(config, project, region), std::back_inserter(references));
    for (const std::string& zone : api.settings().zones) {
      std::ranges::move(zonal_references(config, project, zone), std::back_inserter(references));
    }
  }
  const Records records(api, references, skipped);
  for (const Candidate& candidate : candidates) {
    const Json machine = candidate.check_zones(api, records);
    for (const Reference& reference : shared_references(candidate.config, project, region)) {
      candidate.require(records, reference);
    }
    candidate.check_images(project, records, machine);
  }
}

}  // namespace clusterhost::gcp
