// How a cluster's nodes are reached.
#include <algorithm>

#include "fleet/cluster.hpp"
#include "fleet/scripts.hpp"
#include "support/log.hpp"
#include "transport/prefix.hpp"

namespace clusterhost {

using sdk::AddressKind;

std::string Cluster::viewpoint() const {
  const bool is_internal = address_kind({.tags = {{tag::kind, "head"}}}) == AddressKind::internal;
  return digest_of_credentials(provider_.description()) + (is_internal ? " internal" : "");
}

bool Cluster::is_still_there(const KnownHead& known) {
  const HostIdentity identity = identity_of(known.node);
  if (!fs::exists(pin_file(identity.alias)) || !options_.forget_host_keys.empty()) return false;
  try {
    const ScriptCall proof{scripts::prove_head, {relative_node_dir(known.node)}};
    return ssh_.look(known.access.ssh, identity, {}, proof.text()).status == 0;
  } catch (const Error& error) {
    log::debug("{}: {}", label_of(known.node), error.what());
    return false;
  }
}

// A head that is gone may leave its address silent, so the provider is asked after a second.
void Cluster::find_head() {
  const auto known = can().reuses_machines ? std::nullopt : known_head_.load(viewpoint());
  std::optional<bool> is_there = known ? std::nullopt : std::optional(false);
  Signal answered;
  Tasks attempt;
  if (known) {
    attempt.spawn([&] {
      is_there = is_still_there(*known);
      answered.notify();
    });
  }
  if (!is_there) answered.wait_for(1s);
  if (is_there.value_or(false)) {
    nodes_ = {known->node};
    places_ = {{known->node.id, 0}};
    entrances_.remember(known->node, known->access);
    return;
  }
  list(Scope::head);
  // A login that is only slow, as when the user is typing a code, is not begun again.
  if (const auto listed = head(); known && listed && listed->state == State::running &&
                                  AccessCache::key(*listed) == AccessCache::key(known->node)) {
    attempt.join();
  }
}

AddressKind Cluster::address_kind(const Node& node) const {
  if (options_.address_kind) return *options_.address_kind;
  const bool internal = !can().external_addresses || spec_.on_head ||
                        (spec_.use_internal_ips && !(is_head(node) && spec_.use_external_head_ip));
  return internal ? AddressKind::internal : AddressKind::external;
}

// A node that is ready gets as long as one SSH connection would. A new one is left to the caller,
// who may have others to attend to, or may only want to remove it.
NodeAccess Cluster::entrance(const Node& node) {
  const auto deadline = Clock::now() + (is_ready(node) ? spec_.auth.connect_timeout : 0s);
  while (true) {
    NodeAccess found = entrances_.of(node, nodes_);
    if (found.access.not_yet.empty() || is_here(node)) return found;
    const std::string message = "no way in yet: " + printable(found.access.not_yet);
    if (Clock::now() >= deadline) {
      throw NotYet(message, "try again later, or raise boot_timeout_s if a new node needs longer");
    }
    log::debug("{}: {}", label_of(node), message);
    sleep_for(1s);
  }
}

// The address tells, since a worker that shares the head's home has the head's file too.
bool Cluster::is_here(const Node& node) {
  if (!spec_.on_head || spec_.on_head->node != node.id || can().shares_computer) return false;
  if (!node.internal_ip.empty()) return is_own_address(node.internal_ip);
  add_addresses(AddressKind::internal);
  const Node* listed = find(node.id);
  return listed && is_own_address(listed->internal_ip);
}

Route Cluster::reach(const Node& node) {
  NodeAccess given = entrance(node);
  if (options_.transport) return {options_.transport(node)};
  sdk::Access& way = given.access;
  Route route;
  if (is_here(node)) {
    route.host = argv_transport({"env"});
  } else if (!way.argv.empty() || !way.via.host.empty()) {
    route.hop = connect_hop(ssh_, way);
    route.prefix = given.prefix;
    // A hop may have few sessions. Only the head is asked more than once a minute.
    route.prefix->keeps_shells = can().shares_hosts && (!route.hop || is_head(node));
    route.host = prefix_transport(way, route.hop, route.prefix);
  } else {
    route.ssh = log_in(node, way);
    route.host = route.ssh->transport;
  }
  route.host = with_prelude(route.host, way.prelude);
  route.prelude = way.prelude;
  return route;
}

SshConnectionPtr Cluster::log_in(const Node& node, sdk::Access& way) {
  SshPool::Gateway gateway;
  if (const auto leader = head();
      leader && !is_head(node) && leader->state == State::running && !spec_.on_head) {
    gateway.connect = [this, leader] { return reach(*leader).host; };
  }
  if (way.ssh.host.empty()) {
    const auto address = [&](AddressKind kind) {
      if (Node copy = node; !address_of(copy, kind).empty()) return address_of(copy, kind);
      add_addresses(kind);
      const auto listed = std::find_if(nodes_.begin(), nodes_.end(), [&](const Node& other) {
        return instance_of(other) == instance_of(node);
      });
      return listed == nodes_.end() ? std::string() : address_of(*listed, kind);
    };
    way.ssh.host = address(address_kind(node));
    gateway.host = node.internal_ip;
    if (way.ssh.host.empty()) {
      way.ssh.host = address(AddressKind::internal);
      gateway.only = true;
    }
    if (way.ssh.host.empty()) {
      throw ConnectionError(ConnectionError::Cause::no_route, node.id + " has no address yet",
                            "wait until `clusterhost status` shows one");
    }
  }
  const HostIdentity identity = identity_of(node);
  const AddressKind kind = address_kind(node);
  SshConnectionPtr connection;
  try {
    connection = ssh_.connect(way.ssh, identity, gateway);
  } catch (const ConnectionError&) {
    if (options_.tries_both_kinds && is_head(node) && can().external_addresses) {
      options_.address_kind =
          kind == AddressKind::internal ? AddressKind::external : AddressKind::internal;
    }
    throw;
  }
  if (is_head(node)) options_.tries_both_kinds = false;
  if (is_head(node) && !can().reuses_machines && !spec_.on_head &&
      std::exchange(saved_connection_, connection).lock() != connection) {
    known_head_.save({node, way}, viewpoint());
  }
  return connection;
}

}  // namespace clusterhost
