#pragma once

#include <cstdint>
#include <string>
#include <variant>

namespace clusterhost::yaml {

using Scalar = std::variant<std::nullptr_t, bool, std::int64_t, double, std::string>;

/// What an unquoted scalar means in YAML 1.1, as PyYAML reads it. JSON has neither dates nor
/// integers beyond 64 bits, so the first stay text and the second become doubles.
Scalar plain_scalar(const std::string& text);

}  // namespace clusterhost::yaml
