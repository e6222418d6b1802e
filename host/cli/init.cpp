#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "cli/cluster_access.hpp"
#include "config/reading.hpp"
#include "config/starter.hpp"
#include "config/wrong_file.hpp"
#include "config/yaml.hpp"
#include "config/yaml_source.hpp"
#include "support/fd.hpp"
#include "support/log.hpp"

namespace clusterhost::cli {
namespace {

using Entry = config::StarterEntry;

UsageError exists_already(const fs::path& path) {
  return UsageError(path.string() + " exists already, and is left as it is",
                    "name another file, as in `clusterhost init other.yaml`");
}

void write_new_file(const fs::path& path, const std::string& text) {
  const Fd file(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  if (!file && errno == EEXIST) throw exists_already(path);
  if (!file) throw system_failure("cannot write " + path.string());
  try {
    if (!write_all(file.get(), text) || fsync(file.get()) != 0) {
      throw system_failure("cannot write " + path.string());
    }
  } catch (Error& error) {
    unlink(path.c_str());
    error.add_context("so " + path.string() + " was not made");
    throw;
  }
}

/// From the file's name or else its directory's, in characters that any provider takes.
std::string default_name(const fs::path& path) {
  const fs::path source = path.stem() == "cluster"
                              ? fs::absolute(path).lexically_normal().parent_path().filename()
                              : path.stem();
  std::string name = source.string().substr(0, 20);
  for (char& c : name) c = c > 0 && std::isalnum(c) ? static_cast<char>(std::tolower(c)) : ' ';
  name = join(split(name, ' '), "-");
  return !name.empty() && std::isalpha(name.front()) ? name : "my-cluster";
}

std::string require_utf8(std::string text) {
  if (!yaml::is_utf8(text)) throw UsageError("a cluster file takes only UTF-8 text");
  return text;
}

/// One --set. KEY=VALUE is text until something asks for another kind.
Entry read_setting(const std::string& setting) {
  const auto equals = require_utf8(setting).find('=');
  std::string key = setting.substr(0, equals);
  const bool is_yaml = key.ends_with(':');
  if (is_yaml) key.pop_back();
  if (equals == std::string::npos || split(key, '.').empty()) {
    throw UsageError("--set takes KEY=VALUE", "for example --set auth.ssh_user=ann");
  }
  const std::string text = setting.substr(equals + 1);
  const yaml::Document value = is_yaml ? yaml::parse(text) : yaml::Document{.root = text};
  if (!value.diagnostics.empty()) {
    throw UsageError(fmt::format("--set {}: {}", key, value.diagnostics.front().problem.message));
  }
  if (key == "cluster_name" || key == "provider" || key == "provider.type") {
    throw UsageError("--set cannot give " + key, "use --cluster-name and --provider");
  }
  return {.key = key, .value = value.root};
}

/// Gathers what the file needs, from flags and from questions.
class Interview {
 public:
  Interview(const Invocation& call, fs::path path) : call_(call), path_(std::move(path)) {
    for (const auto& setting : call.all("set")) given_.push_back(read_setting(setting));
  }

  /// The text of a file that has been found valid.
  std::string conduct() {
    choose_provider();
    const auto name = call_.text("cluster-name");
    starter_.name = name ? require_utf8(*name) : ask("Name of the cluster", default_name(path_));
    if (!config::is_name(starter_.name)) {
      throw UsageError("the cluster's name must not be blank or have control characters");
    }
    // An answer may bring other rules into play.
    while (const auto entry = next_entry()) settle(*entry);
    for (const Entry& entry : given_) {
      if (!find_entry(entry.key)) settle({.key = entry.key, .value = model_of(entry.key)});
    }
    choose_workers();
    while (true) {
      const std::string text = starter_.text(rules());
      ClusterFile file = parse_cluster_file(text, path_, rules_from(call_.all("plugin")));
      open_provider(call_, file, false);
      if (mend(file)) continue;
      report(file);
      return text;
    }
  }

  const config::Starter& starter() const { return starter_; }

 private:
  std::string ask(const std::string& question, const std::string& usual) {
    if (!is_attended_) return usual;
    write_all(STDERR_FILENO,
              printable(question + (usual.empty() ? "" : " [" + usual + "]")) + ": ");
    const std::string line = read_some(STDIN_FILENO);
    if (line.empty()) throw Error("there was no answer, and nothing was written");
    return trim(require_utf8(line)).empty() ? usual : std::string(trim(line));
  }

  void choose_provider() {
    const Strings types = served_types(plugins_);
    if (types.empty()) throw Error("no plugin is installed", "see `clusterhost plugin --help`");
    std::string& type = starter_.provider_type = call_.text("provider").value_or("");
    while (!std::ranges::count(types, type)) {
      if (!is_attended_ || call_.has("provider")) {
        throw UsageError(type.empty() ? "--provider is missing"
                                      : "no plugin serves the type " + config::in_quotes(type),
                         "the types are " + join(types, ", "));
      }
      type = ask(fmt::format("Provider ({})", join(types, ", ")), "");
    }
  }

  /// With the settings that have not had their turn yet.
  FileRules rules() const {
    config::Starter all = starter_;
    for (const Entry& entry : given_) {
      if (!find_entry(entry.key)) all.entries.push_back(entry);
    }
    const Json provider = all.provider();
    const Plugin* plugin = plugin_serving(plugins_, provider);
    return rules_of(plugin ? &plugin->manifest : nullptr, provider);
  }

  Json model_of(const std::string& key) const {
    for (const auto& [name, kind] : rules().key_kinds) {
      if (key != "provider." + name || kind == "address") continue;
      return kind == "boolean" ? Json(false) : Json::array();
    }
    return "";
  }

  /// For a plugin whose rules do not say what to ask.
  std::vector<Entry> declared_keys() const {
    std::vector<Entry> entries;
    const Json bare{{"cluster_name", starter_.name}, {"provider", starter_.provider()}};
    ClusterFile file = parse_cluster_file(bare.dump(), path_, rules_from(call_.all("plugin")));
    try {
      const auto cluster = open_provider(call_, file, false);
      if (!cluster) return entries;
      for (const auto& [name, about] : cluster->provider().description().config_keys) {
        const std::string key = "provider." + name;
        entries.push_back({key, about.empty() ? name : about, "", model_of(key)});
        if (entries.back().value.is_boolean()) entries.back().value = "";
      }
    } catch (const Error& error) {
      log::debug("{}", error.what());  // It may need the very keys that are not there yet.
    }
    return entries;
  }

  std::optional<Entry> next_entry() {
    std::vector<Entry> entries = config::starter_entries(rules().starter);
    if (entries.empty() && !declared_) declared_ = declared_keys();
    for (const Entry& entry : entries.empty() ? *declared_ : entries) {
      if (!find_entry(entry.key)) return entry;
    }
    return std::nullopt;
  }

  const Entry* find_entry(const std::string& key) const {
    const auto found = std::ranges::find(starter_.entries, key, &Entry::key);
    return found == starter_.entries.end() ? nullptr : &*found;
  }

  void settle(Entry entry) {
    const Json model = entry.value == Json("") ? model_of(entry.key) : entry.value;
    bool is_given = false;
    for (Entry& setting : given_) {
      if (entry.key.ends_with("." + setting.key)) setting.key = entry.key;
      if (setting.key != entry.key) continue;
      const Json& value = setting.value;
      entry.value = value.is_string() ? config::typed_like(model, value) : value;
      is_given = true;
    }
    while (!is_given && !entry.question.empty()) {
      const std::string usual = entry.value.is_string() ? entry.value.get<std::string>()
                                : entry.value.empty()   ? ""
                                                        : entry.value.dump();
      const std::string answer = ask(fmt::format("{} ({})", entry.question, entry.key), usual);
      if (answer != usual) entry.value = config::typed_like(model, answer);
      if (!entry.value.is_null()) break;
      if (!is_attended_) {
        throw UsageError(fmt::format("{} is missing: {}", entry.key, entry.question),
                         fmt::format("give --set {}=VALUE", entry.key));
      }
    }
    starter_.entries.push_back(std::move(entry));
  }

  void choose_workers() {
    starter_.workers = call_.number("workers", 0, most_workers);
    const FileRules rules = this->rules();
    if (!rules.worker_hosts.empty() ||
        config::defaults_for(rules)["available_node_types"].empty()) {
      return;
    }
    while (!starter_.workers) {
      try {
        starter_.workers = parse_number("it", ask("Number of workers", "1"), 0, most_workers);
      } catch (const UsageError& error) {
        log::warning("{}", error.what());
      }
    }
  }

  /// Changes a value that was found wrong. False if there is none that can be.
  bool mend(const ClusterFile& file) {
    for (const auto& [problem, position] : file.diagnostics) {
      const std::string key = config::starter_key(problem.path);
      if (problem.warning || key.empty() || key == "provider") continue;
      auto& entries = starter_.entries;
      auto entry = std::ranges::find(entries, key, &Entry::key);
      if (entry != entries.end() && entry->value.is_string()) {
        // Nothing had said that it takes a number or a boolean.
        for (const Json& model : {Json(0), Json(false)}) {
          const Json typed = config::typed_like(model, entry->value);
          if (typed.is_string() || !retyped_.insert(key).second) continue;
          entry->value = typed;
          return true;
        }
      }
      if (!is_attended_) continue;
      log::warning("{}{}{}", problem.message, problem.hint.empty() ? "" : "\n", problem.hint);
      const std::string answer = ask(key + " (blank to give up)", "");
      if (answer.empty()) return false;
      retyped_.erase(key);
      if (key == "cluster_name") {
        starter_.name = answer;
        return true;
      }
      if (entry == entries.end()) entry = entries.insert(entry, {.key = key});
      entry->value = config::typed_like(entry->value, answer);
      return true;
    }
    return false;
  }

  /// Lines and columns would be those of a file that is not there.
  static void report(ClusterFile& file) {
    for (auto& diagnostic : file.diagnostics) diagnostic.position = {};
    try {
      report_diagnostics(file);
    } catch (WrongFile& error) {
      error.add_context(
          "so it was not written; a flag such as --set provider.region=VALUE gives a key");
      throw;
    }
  }

  static constexpr int most_workers = 10'000;

  const Invocation& call_;
  fs::path path_;
  const bool is_attended_ = isatty(STDIN_FILENO) && !call_.has("yes");
  const std::vector<Plugin> plugins_ = discover_plugins(call_.all("plugin"));
  std::vector<Entry> given_;
  std::optional<std::vector<Entry>> declared_;
  std::set<std::string> retyped_;
  config::Starter starter_;
};

int init(const Invocation& call) {
  const fs::path path = call.arguments.empty() ? "cluster.yaml" : call.arguments.front();
  std::error_code unreadable;
  if (fs::exists(fs::symlink_status(path, unreadable))) throw exists_already(path);
  Interview interview(call, path);
  write_new_file(path, interview.conduct());

  const config::Starter& starter = interview.starter();
  if (call.has("json")) {
    print_json({{"file", fs::absolute(path).string()},
                {"cluster", starter.name},
                {"provider", starter.provider_type}});
    return 0;
  }
  Strings words{path.string().starts_with('-') ? "." / path : path};
  for (const auto& plugin : call.all("plugin")) words.insert(words.end(), {"--plugin", plugin});
  print(
      printable(fmt::format("Wrote {0}. Next:\n\n"
                            "  clusterhost doctor {1}  # Would it work? This creates nothing.\n"
                            "  clusterhost up {1}      # Shows the plan, and asks first.\n",
                            path.string(), shell_join(words))));
  return 0;
}

}  // namespace

Subcommands init_commands() {
  return {
      {.name = "init",
       .arguments = "[FILE]",
       .summary = "Write a first cluster file",
       .details = "On a terminal, it asks for what the flags leave open. FILE is cluster.yaml by "
                  "default, and is never overwritten. Nothing is launched.",
       .flags = {{"provider", 0, "TYPE", "One of the types that `plugin list` shows"},
                 {"cluster-name", 'n', "NAME", "By default from the file or its directory"},
                 {"workers", 0, "N", "How many workers always run (1)"},
                 {"set", 0, "KEY=VALUE", "A key such as provider.region. KEY:=VALUE takes YAML"},
                 {"yes", 'y', "", "Ask nothing, and take the defaults"}},
       .run = init}};
}

}  // namespace clusterhost::cli
