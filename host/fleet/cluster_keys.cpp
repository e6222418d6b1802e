// The SSH keys by which a client and a cluster's nodes know each other.
#include "fleet/cluster.hpp"
#include "fleet/scripts.hpp"
#include "support/digest.hpp"

namespace clusterhost {
namespace {

// Clouds set different values on different nodes only one call at a time. Past this many nodes,
// workers' host keys are kept on the head, whose own key is always in a tag.
constexpr std::size_t most_tagged_host_keys = 32;

}  // namespace

fs::path Cluster::generated_key() { return state_dir() / "keys/id_ed25519"; }

HostIdentity Cluster::identity_of(const Node& node) {
  if (can().reuses_machines) return {node.id};
  const std::string alias =
      "clusterhost-" + sha256(spec_.name + " " + instance_of(node)).substr(0, 24);
  return {node.id, alias, fingerprint(node, alias)};
}

std::string Cluster::fingerprint(const Node& node, const std::string& alias) {
  const std::string& tagged = tag_of(node, tag::host_key);
  if (tagged.starts_with("v1-")) return tagged;
  const auto leader = head();
  const bool met_before = tag_of(node, tag::status) != status::uninitialized;
  if (is_head(node) || !met_before || !leader || !is_ready(*leader) ||
      fs::exists(pin_file(alias))) {
    return {};
  }
  const Semaphore::Slot turn(reading_keys_);
  if (!shared_keys_) {
    const std::string lines = reach(*leader).host->check(
        "read the workers' host keys",
        fmt::format("cat {}/host_keys 2>/dev/null; :", node_dir(*leader)));
    shared_keys_.emplace();
    for (const auto& line : split(lines, '\n')) {
      if (const Strings fields = split(line, ' '); fields.size() == 2) {
        (*shared_keys_)[fields[0]] = fields[1];
      }
    }
  }
  return (*shared_keys_)[alias];
}

sdk::Tags Cluster::host_key_tag(const Node& node, const Route& route) {
  if (!route.ssh || can().reuses_machines || route.ssh->keys.known().empty()) return {};
  const std::string seen = key_fingerprint(route.ssh->keys.known().front());
  const std::string& tagged = tag_of(node, tag::host_key);
  if (tagged == seen) return {};
  const bool is_cheap = is_head(node) || !tagged.empty() || nodes_.size() <= most_tagged_host_keys;
  if (is_cheap && can().writable_tags) return {{tag::host_key, seen}};
  unshared_keys_ += fmt::format("{} {}\n", route.ssh->keys.name(), seen);
  return {};
}

void Cluster::share_host_keys() {
  const auto leader = head();
  if (unshared_keys_.empty() || !leader) return;
  reach(*leader).host->check(
      "store the workers' host keys",
      ScriptCall{scripts::share_host_keys,
                 {relative_node_dir(*leader), std::exchange(unshared_keys_, {})}});
}

std::string Cluster::public_key() {
  if (!spec_.auth.public_key.empty()) {
    const auto line = read_file(spec_.auth.public_key);
    if (!line) throw system_failure("cannot read " + spec_.auth.public_key.string());
    return std::string(trim(*line));
  }
  if (!spec_.auth.private_key.empty()) return public_key_of(spec_.auth.private_key);
  if (!fs::exists(generated_key())) {
    make_private_dir(generated_key().parent_path());
    const TempDir draft(generated_key().parent_path());
    const Output made = capture_process({"ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C",
                                         "clusterhost", "-f", draft.path() / "key"});
    if (made.status != 0)
      throw Error("cannot make an SSH key: " + made.complaint(),
                  "install ssh-keygen, or name a key in auth.ssh_private_key");
    std::error_code lost_race;  // Unlike a rename, a link keeps a key that nodes may already trust.
    fs::create_hard_link(draft.path() / "key", generated_key(), lost_race);
  }
  ssh_.set_default_key(generated_key());
  return public_key_of(generated_key());
}

}  // namespace clusterhost
