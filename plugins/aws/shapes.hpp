// EC2's requests as users write them, which is boto3's way, and as they go on the wire.
#pragma once

#include "api.hpp"

namespace aws {

using Problems = std::vector<sdk::Problem>;

/// Adds what is wrong with `value`, which is at `path` in the file. `type` is as in shapes.inc.
void check_shape(const std::string& type, const Json& value, const Strings& path,
                 Problems& problems);
/// Adds `value` to a request, under `prefix` if there is one. Throws if `check_shape` would object.
void encode(const std::string& type, const Json& value, const std::string& prefix, Params& params);

/// For a key at the end of `path` that is none of `known`.
sdk::Problem unknown_key(Strings path, const Strings& known);

}  // namespace aws
