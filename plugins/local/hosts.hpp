// The machines that a cluster file lists.
#pragma once

#include <clusterhost/types.hpp>
#include <span>

namespace clusterhost::local {

struct Host {
  std::string id;  ///< The address as written.
  sdk::SshEndpoint endpoint;
  bool head = false;
  std::string node_type;  ///< The only type that it may be given, if any.
};

struct HostList {
  std::vector<Host> hosts;      ///< The head first.
  std::vector<Host> forgotten;  ///< Given up for good, and never asked again.
  sdk::SshEndpoint external_head;
  std::vector<sdk::Problem> problems;
};

HostList read_hosts(const sdk::Json& provider);
/// "HOST", "HOST:PORT" or "[IPV6]:PORT". The host is empty if `text` is none of them.
sdk::SshEndpoint parse_address(const std::string& text);
/// Whether one of `hosts` has its address and port.
bool is_among(const Host& host, std::span<const Host> hosts);
bool is_ip_address(const std::string& text);

}  // namespace clusterhost::local
