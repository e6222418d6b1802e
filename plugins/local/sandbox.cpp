// Nodes on this computer: each is a directory, a loopback address and the processes started in it.
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <clusterhost/process.hpp>
#include <clusterhost/wire.hpp>
#include <cstring>
#include <filesystem>
#include <fstream>

#include "common/reading.hpp"
#include "examination.hpp"
#include "processes.hpp"
#include "providers.hpp"
#include "scripts.hpp"

namespace clusterhost::local {
namespace {

using namespace sdk;
namespace fs = std::filesystem;

constexpr int node_version = 1;
/// An empty file in a node's directory, which says that its termination has begun.
constexpr const char* tombstone = "terminating";

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

/// With the user's data, since deleting caches and state must not orphan nodes. A node passes its
/// root on, so that what it launches are its siblings.
fs::path sandbox_root() {
  if (auto root = variable("CLUSTERHOST_SANDBOX_ROOT"); !root.empty()) return root;
  const fs::path data = variable("XDG_DATA_HOME");
  return (data.is_absolute() ? data : fs::path(variable("HOME")) / ".local/share") /
         "clusterhost/sandbox";
}

void write_text(const fs::path& path, const std::string& text) {
  const fs::path draft = path.string() + ".new";
  if (!(std::ofstream(draft) << text << std::flush)) {
    throw Error(Code::invalid, "cannot write " + path.string() + ": " + std::strerror(errno));
  }
  fs::rename(draft, path);
}

/// Whether the script succeeded. It runs to its end in a session of its own, whatever becomes of
/// us.
bool run_bash(const ScriptCall& call) {
  FILE* bash = popen("exec setsid bash --norc", "we");
  if (!bash) return false;
  fputs(("{\n" + call.text() + "}\n").c_str(), bash);  // Bash runs nothing of half a block.
  return pclose(bash) == 0;
}

/// The script's output and its complaints, together in `out`.
SshResult ask_bash(const Context& context, const ScriptCall& call) {
  const auto result = sdk::process::run(
      context, {.argv = {"/bin/sh", "-c", R"(exec bash --norc -c "$0" 2>&1)", call.text()}});
  return {.status = result.status, .out = result.out};
}

/// Keeps other processes from changing the cluster's nodes. Our children inherit it, so a script
/// that outlives us still holds it.
class DirectoryLock {
 public:
  explicit DirectoryLock(const fs::path& directory) : fd_(open(directory.c_str(), O_RDONLY)) {
    while (flock(fd_, LOCK_EX) != 0 && errno == EINTR) {
    }
  }
  DirectoryLock(const DirectoryLock&) = delete;
  ~DirectoryLock() { close(fd_); }

 private:
  int fd_;
};

std::optional<Node> load_node(const fs::path& dir, const NodeId& id) {
  if (id.find_first_of("/.") != std::string::npos) return std::nullopt;
  std::error_code absent;  // The tombstone is read first because it is removed last.
  const bool is_ending = fs::exists(dir / id / tombstone, absent);
  const fs::path path = dir / id / "node.json";
  std::ifstream file(path);
  if (!file && (errno == ENOENT || errno == ENOTDIR)) return std::nullopt;
  const Json json = Json::parse(file, nullptr, false);
  if (!json.is_object() || json.value("version", Json()) != node_version) {
    throw Error(Code::invalid, "cannot read " + path.string(),
                "if a later clusterhost wrote it, use that; if it is damaged, remove its folder");
  }
  Node node = json.get<Node>();
  if (is_ending) {
    // The host terminates a failed node, which also finishes the work of a killed script.
    node.state = State::failed;
    node.reason = "its termination has begun";
  }
  return node;
}

std::vector<Node> load_nodes(const fs::path& dir) {
  std::vector<Node> nodes;
  if (!fs::is_directory(dir)) return nodes;
  for (const auto& entry : fs::directory_iterator(dir)) {
    if (auto node = load_node(dir, entry.path().filename())) nodes.push_back(std::move(*node));
  }
  return nodes;
}

/// What a node_config's `pretend` may be, to try out what happens when machines are short.
const std::map<std::string, Failure> pretended_refusals{
    {"no_capacity",
     {.code = Code::capacity,
      .message = "the sandbox pretends to have no capacity",
      .hint = "remove `pretend` from the node_config"}},
    {"no_quota",
     {.code = Code::invalid,
      .message = "the sandbox pretends that a quota forbids this",
      .hint = "remove `pretend` from the node_config",
      .quota = true}}};

class Sandbox final : public Provider {
 public:
  explicit Sandbox(const Context& context)
      : context_(context),
        cluster_(context.cluster().name),
        dir_(sandbox_root() / stable_hash(cluster_)) {}

  Description describe() override {
    return {{.validate = true,
             .stop = true,
             .connect = true,
             .configure = true,
             .shares_computer = true,
             .doctor = true,
             .locate = true,
             .discover = true,
             .tasks = true},
            config_keys()};
  }

  std::vector<Problem> validate(const Json& file) override {
    std::vector<Problem> problems;
    for (const char* key : {"head_ip", "worker_ips", "external_head_ip", "forget_hosts"}) {
      if (file.at("provider").contains(key)) {
        problems.push_back({{"provider", key},
                            std::string("a sandbox has no ") + key,
                            "remove it to use this computer, or remove `sandbox` to use hosts"});
      }
    }
    for (const auto& [name, type] : common::field(file, "available_node_types").items()) {
      const Json& pretend = common::field(type, "node_config", "pretend");
      if (pretend.is_null() || pretended_refusals.contains(common::text_of(pretend))) continue;
      problems.push_back({{"available_node_types", name, "node_config", "pretend"},
                          "pretend must be no_capacity or no_quota"});
    }
    return problems;
  }

  std::string locate() override { return dir_.parent_path(); }

  std::vector<Node> list(const Tags& filter) override {
    std::vector<Node> nodes = load_nodes(dir_);
    std::erase_if(nodes, [&](const Node& node) { return !matches(node.tags, filter); });
    return nodes;
  }

  Discovered discover() override {
    Discovered found;
    if (!fs::exists(sandbox_root())) return found;
    for (const auto& entry : fs::directory_iterator(sandbox_root())) {
      try {
        std::ranges::move(group_by_cluster(load_nodes(entry)), std::back_inserter(found.clusters));
      } catch (const Error& error) {
        found.failures.push_back(error.failure());
      }
    }
    return found;
  }

  std::vector<DoctorCheck> doctor(const DoctorRequest& request) override {
    // Each node has its own copy of the mounts.
    std::int64_t bytes = 0;
    for (const auto& launch : request.launches) {
      for (const auto& [path, size] : request.mount_bytes) bytes += size * launch.count;
    }
    Needs needs{request.programs, {{fs::absolute(dir_), bytes}}};
    needs.programs.emplace_back("setsid");
    const SshResult answer = ask_bash(context_, examine_script(needs));
    common::Checks checks;
    if (constexpr int not_found = 127; answer.status == not_found) {
      checks.fail("programs on this computer", "bash is missing", "install it");
    } else if (const auto found = judge_machine("this computer", needs, answer, checks);
               !found.empty()) {
      checks.pass("sandbox", found);
    }
    return checks.take();
  }

  Launched launch(const LaunchRequest& request) override {
    const auto refusal = pretended_refusals.find(common::text_of(request.node_config, "pretend"));
    if (refusal != pretended_refusals.end()) throw Error(refusal->second);
    std::error_code error;
    fs::create_directories(dir_, error);
    if (error) throw Error(Code::invalid, "cannot make " + dir_.string() + ": " + error.message());
    fs::permissions(dir_, fs::perms::owner_all);
    const DirectoryLock lock(dir_);
    Launched launched;
    for (int i = 0; i < request.count; ++i) {
      const std::string hash = stable_hash(cluster_ + request.token + std::to_string(i));
      const NodeId id = "n" + hash.substr(0, 8);
      if (!load(id)) create(id, hash, request);
      launched.nodes.push_back(load(id).value());
    }
    return launched;
  }

  Failures set_tags(std::span<const TagChange> changes) override {
    const DirectoryLock lock(dir_);
    Failures failures;
    for (const auto& change : changes) {
      edit(change.id, failures, [&](Node& node) {
        for (const auto& [key, value] : change.tags) node.tags[key] = value;
      });
    }
    return failures;
  }

  Failures terminate(std::span<const NodeId> ids) override {
    const DirectoryLock lock(dir_);
    ScriptCall call{scripts::end_sandbox_nodes, {marks_of(ids)}};
    for (const auto& id : ids) {
      if (!load(id)) continue;
      if (const fs::path path = dir_ / id / tombstone; !std::ofstream(path)) {
        throw Error(Code::invalid, "cannot write " + path.string() + ": " + std::strerror(errno));
      }
      call.arguments.push_back(dir_ / id);
    }
    if (call.arguments.size() > 1 && !run_bash(call)) {
      throw Error(
          Code::invalid,
          "cannot end the nodes' processes, or remove their directories in " + dir_.string());
    }
    return {};
  }

  Failures stop(std::span<const NodeId> ids) override {
    const DirectoryLock lock(dir_);
    Failures failures;
    for (const auto& id : ids) edit(id, failures, [](Node& node) { node.state = State::stopped; });
    if (const std::string marks = marks_of(ids);
        !marks.empty() && !run_bash({scripts::end_sandbox_nodes, {marks}})) {
      throw Error(Code::invalid, "some of the nodes' processes cannot be ended");
    }
    return failures;
  }

  Failures start(std::span<const NodeId> ids) override {
    const DirectoryLock lock(dir_);
    Failures failures;
    for (const auto& id : ids) {
      edit(id, failures, [](Node& node) {
        if (node.state == State::stopped) {
          node.details["boots"] = node.details.value("boots", 0) + 1;
          node.starts_at = std::time(nullptr);
        }
        node.state = State::running;
      });
    }
    return failures;
  }

  std::map<NodeId, Access> connect(std::span<const Node> nodes) override {
    std::map<NodeId, Access> access;
    for (const auto& node : nodes) {
      std::vector<std::string> argv{"env"};
      for (const char* name : {"XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME",
                               "XDG_STATE_HOME", "TMUX", "STY", "BASH_ENV"}) {
        argv.insert(argv.end(), {"-u", name});
      }
      argv.insert(argv.end(), {"HOME=" + (dir_ / node.id / "home").string(),
                               "CLUSTERHOST_SANDBOX_ROOT=" + sandbox_root().string(),
                               "CLUSTERHOST_SANDBOX_PATH=" + variable("PATH"),
                               "CLUSTERHOST_BOOT=" + to_text(node.details.at("boots"))});
      // The mark comes first, so that a command is either turned away or found by its node's end.
      const std::string guard =
          "clusterhost_record=" + shell_quote((dir_ / node.id / "node.json").string()) + "\n" +
          std::string(scripts::sandbox_guard.text);
      access[node.id] = {.argv = argv,
                         .prelude = mark_script(node.details.at("mark")) + "\n" + guard};
    }
    return access;
  }

  Configuration configure(const ConfigureRequest& request) override {
    Configuration configuration = configure_machine(Json::object(), request);
    if (!request.offer) return configuration;
    configuration.node_config = request.neighbor;
    if (!request.offer->accelerator.empty()) {
      configuration.warnings = {"a sandbox node has only the accelerators that this computer has"};
    }
    return configuration;
  }

  /// Any size and accelerator, so that every task can be tried out.
  std::vector<Offer> offers_for(const OfferQuery& query) override {
    if (!query.region.empty() || !query.zone.empty()) return {};
    std::vector<Offer> found{
        {.spot = query.spot, .accelerator = std::string(any_accelerator), .flexible = true}};
    for (MachineType& size : offers({})) {
      found.push_back({.machine_type = size.name,
                       .spot = query.spot,
                       .cpus = size.resources["CPU"],
                       .memory_gib = size.resources["memory"] / (1 << 30),
                       .by_name_only = true});
    }
    return found;
  }

  /// The sizes are only names: every node has the whole computer.
  std::vector<MachineType> offers(const std::string& machine_type) override {
    std::vector<MachineType> sizes;
    for (const int cpus : {1, 2, 4, 8, 16}) {
      const std::string name = "sandbox-" + std::to_string(cpus);
      if (!machine_type.empty() && name != machine_type) continue;
      sizes.push_back({name, {{"CPU", cpus}, {"memory", cpus * 4.0 * (1 << 30)}}});
    }
    return sizes;
  }

 private:
  std::optional<Node> load(const NodeId& id) const { return load_node(dir_, id); }

  void save(const Node& node) const {
    Json json = node;
    json["version"] = node_version;
    write_text(dir_ / node.id / "node.json", to_text(json));
  }

  void edit(const NodeId& id, Failures& failures, const std::function<void(Node&)>& change) const {
    if (auto node = load(id); node && !fs::exists(dir_ / id / tombstone)) {
      change(*node);
      save(*node);
    } else {
      failures[id] = {Code::not_found, "there is no node " + id};
    }
  }

  void create(const NodeId& id, const std::string& hash, const LaunchRequest& request) const {
    const fs::path home = dir_ / id / "home";
    fs::create_directories(home);
    fs::remove(dir_ / id / tombstone);
    write_text(home / ".bashrc", std::string(scripts::sandbox_bashrc.text));
    std::string address = "127";
    for (const int at : {8, 10, 12}) {
      address += "." + std::to_string(2 + std::stoi(hash.substr(at, 2), nullptr, 16) % 253);
    }
    save({.id = id,
          .state = State::running,
          .tags = request.tags,
          .internal_ip = address,
          .details = {{"mark", mark_for(cluster_, id, request.token)}, {"boots", 0}},
          .starts_at = std::time(nullptr)});
  }

  std::string marks_of(std::span<const NodeId> ids) const {
    std::string marks;
    for (const auto& id : ids) {
      if (const auto node = load(id)) marks += "|" + node->details.at("mark").get<std::string>();
    }
    return marks.empty() ? "" : marks.substr(1);
  }

  const Context& context_;
  std::string cluster_;
  fs::path dir_;
};

}  // namespace

std::unique_ptr<Provider> make_sandbox(const Context& context) {
  return std::make_unique<Sandbox>(context);
}

}  // namespace clusterhost::local
