// Keeps a host findable after it has left the file, for as long as the cluster may have a claim,
// processes or a key on it.
//
// While the cluster is up, every claim names all its hosts as peers. `down` removes those claims,
// so hosts that it cannot clear are also named in a note, which stays on the hosts that it can.
#pragma once

#include "survey.hpp"

namespace clusterhost::local {

/// The hosts that a claim is to name.
HostIds peers(Survey& survey);

/// Brings the claims' peers up to date. It must succeed before anything is left on a new host.
sdk::Failures update_peers(Survey& survey);

/// Brings the notes up to date, passing over the hosts that are about to be released. Returns a
/// failure if a note is needed and no host could store it.
std::optional<sdk::Failure> update_notes(Survey& survey, const HostIds& releasing = {});

}  // namespace clusterhost::local
