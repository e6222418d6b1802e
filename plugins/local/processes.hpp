// Finding the processes that a cluster started on a machine.
//
// They carry a mark in their soft limit on file locks. Linux does not enforce that limit, every
// child inherits it, and /proc shows it. Unlike a variable or a session, it survives setsid, an
// empty environment and a new process title.
#pragma once

#include <string>

namespace clusterhost::local {

/// Sixteen hex digits that depend only on `text`. Stored, so the definition never changes.
std::string stable_hash(std::string_view text);

/// A number that is one node's alone.
std::string mark_for(const std::string& cluster, const std::string& id, const std::string& token);

/// Bash that marks the shell which runs it.
std::string mark_script(const std::string& mark);

}  // namespace clusterhost::local
