#include "fleet/owner.hpp"

#include <algorithm>

#include "config/settings.hpp"
#include "fleet/recorder.hpp"
#include "support/digest.hpp"
#include "support/log.hpp"

namespace clusterhost {
namespace {

/// Names that come out alike are told apart by a hash.
std::string as_tag_value(std::string name) {
  for (char& c : name) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  std::string plain;
  for (const unsigned char c : name.substr(0, 48)) {
    plain += std::isalnum(c) || c == '_' ? static_cast<char>(c) : '-';
  }
  return plain == name ? name : plain + "-" + sha256(name).substr(0, 8);
}

fs::path head_record(const Cluster& cluster, const Node& head) {
  return cluster.local_dir().parent_path() / "heads" /
         slug(cluster.spec().name + " " + instance_of(head));
}

/// Of a head without a life, all that was recorded is a launch under the cluster's name.
bool is_recorded(const Cluster& cluster, const Node& head) {
  if (fs::exists(head_record(cluster, head))) return true;
  if (!tag_of(head, tag::life).empty()) return false;
  const auto readable = [](const std::string& name) { return name.substr(0, name.rfind('-')); };
  const std::string prefix = readable(slug(cluster.spec().name + " {"));
  std::error_code none;
  return std::ranges::any_of(
      fs::directory_iterator(cluster.local_dir().parent_path(), none), [&](const fs::path& dir) {
        return dir != cluster.local_dir() && dir.filename().string().starts_with(prefix) &&
               fs::exists(dir / "launches");
      });
}

bool mentions(const Json& section, const NodeId& id) {
  if (!section.is_structured()) return section == id;
  return std::any_of(section.begin(), section.end(),
                     [&](const Json& part) { return mentions(part, id); });
}

enum class Login { accepted, refused, unanswered };

Login try_login(Cluster& cluster, const Node& node) {
  try {
    cluster.reach(node);
    return Login::accepted;
  } catch (const ConnectionError& error) {
    return error.cause() == ConnectionError::Cause::login ? Login::refused : Login::unanswered;
  }
}

/// A static host that is silent cannot say that it is the head of these workers.
std::string why_head_may_be_elsewhere(const Cluster& cluster, const std::string& owner) {
  const auto& nodes = cluster.nodes();
  const auto theirs = std::ranges::find_if(nodes, [&](const Node& node) {
    return !tag_of(node, tag::owner).empty() && tag_of(node, tag::owner) != owner;
  });
  const auto unnamed = std::ranges::find_if(nodes, [&](const Node& node) {
    return node.state == State::unreachable && !mentions(cluster.spec().provider, node.id);
  });
  if (cluster.head() || theirs == nodes.end() || unnamed == nodes.end()) return {};
  return fmt::format("the cluster {} belongs to {}: its head may be {}, which does not answer",
                     cluster.spec().name, tag_of(*theirs, tag::owner), unnamed->id);
}

void record(const Cluster& cluster, const Node& head) {
  try {
    const fs::path file = head_record(cluster, head);
    if (!fs::exists(file)) write_file(file, "");
  } catch (const std::exception& error) {
    log::debug("cannot note the head: {}", error.what());  // A full disk must not stop `down`.
  }
}

}  // namespace

const std::string& own_name() {
  const std::string& set = usable_settings().owner;
  static const std::string name = as_tag_value(set.empty() ? user_name() : set);
  return name;
}

std::string why_not_ours(Cluster& cluster, const std::string& owner) {
  if (cluster.recorder && !cluster.recorder->new_owner().empty()) {
    return fmt::format(
        "the cluster {} belongs to {}, who has made it anew since you knew it by that name; if you "
        "share it, give its file",
        cluster.spec().name, cluster.recorder->new_owner());
  }
  std::vector<Node> heads;  // Another task may list during a login.
  std::ranges::copy_if(cluster.nodes(), std::back_inserter(heads), is_head);
  for (const Node& head : heads) {
    const bool is_silent = head.state == State::unreachable && cluster.can().reuses_machines;
    if (head.state != State::running && !is_silent) continue;
    // A static host keeps its tags to itself unless it lets us in. Its workers have its owner.
    std::string theirs = tag_of(head, tag::owner);
    for (const Node& node : cluster.nodes()) {
      if (is_silent && theirs.empty()) theirs = tag_of(node, tag::owner);
    }
    const bool differs = !theirs.empty() && theirs != owner;
    const auto because = [&](const char* reason) {
      return fmt::format("the cluster {} belongs to {}: its head {} {}", cluster.spec().name,
                         theirs.empty() ? "somebody else" : theirs, head.id, reason);
    };
    if (differs && try_login(cluster, head) == Login::refused) return because("refuses your key");
    if (!cluster.can().reuses_machines || is_silent) continue;
    // A file may swap the roles of its own hosts, but not make a worker of another's head.
    const bool is_named =
        head.outdated.empty() || (!differs && mentions(cluster.spec().provider, head.id));
    if (is_named) {
      // To have looked at a head must not let a later file of that name move it.
      if (!cluster.spec().is_discovered) record(cluster, head);
    } else if (!is_recorded(cluster, head)) {
      return because("is not this file's, and was not brought up from this computer");
    }
  }
  return cluster.can().reuses_machines ? why_head_may_be_elsewhere(cluster, owner) : "";
}

std::string why_not_shared(Cluster& cluster, const std::string& owner) {
  constexpr int most_logins = 3;
  const auto head = cluster.head();
  std::string theirs = head ? tag_of(*head, tag::owner) : "";
  if (theirs == owner) return {};
  const std::vector<Node> nodes = cluster.nodes();
  for (const Node& node : nodes) {
    if (theirs.empty() && tag_of(node, tag::owner) != owner && node.state != State::terminating) {
      theirs = tag_of(node, tag::owner);
    }
  }
  // To share a cluster takes its file as well as a key, which all users of a host may have.
  const bool has_file = !cluster.spec().is_discovered && cluster.spec().why_saved_copy.empty();
  if (!has_file && !theirs.empty()) {
    return fmt::format("the cluster {} belongs to {}", cluster.spec().name, theirs);
  }
  if (cluster.spec().is_discovered && cluster.can().reuses_machines && head &&
      head->state == State::running) {
    return fmt::format("the cluster {} names no owner, and no file of yours names its head {}",
                       cluster.spec().name, head->id);
  }
  if (theirs.empty()) return {};
  int logins = 0;
  for (const Node& node : nodes) {
    // That a node of our own takes our key says nothing of theirs.
    if (tag_of(node, tag::owner) == owner) continue;
    if (node.state != State::running || ++logins > most_logins) continue;
    if (try_login(cluster, node) == Login::accepted) return {};
  }
  return fmt::format("the cluster {} belongs to {}, and {}", cluster.spec().name, theirs,
                     logins > 0 ? "no running node of it accepts your key"
                                : "has no running node that could show that it accepts your key");
}

void name_other_owner(const Cluster& cluster, const std::string& own) {
  const std::string owner = tag_of(cluster.head().value_or(Node{}), tag::owner);
  if (!owner.empty() && owner != own) log::warning("this cluster's owner is {}", owner);
}

}  // namespace clusterhost
