#pragma once

#include "config/spec.hpp"

namespace clusterhost {

/// "KEY.part changed from A to B" for the parts that differ. Values that may be secret are not
/// shown.
std::string describe_difference(const std::string& key, const Json& before, const Json& after);

/// Whether a key's name suggests a credential.
bool names_secret(std::string key);

}  // namespace clusterhost
