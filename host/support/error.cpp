#include "support/error.hpp"

#include <cerrno>
#include <cstring>

namespace clusterhost {

std::string Error::describe() const {
  std::string text = message_;
  for (const auto& line : context_) text += "\n  " + line;
  if (!hint_.empty()) text += "\n  " + hint_;
  return text;
}

Error system_failure(const std::string& what) { return Error(what + ": " + std::strerror(errno)); }

}  // namespace clusterhost
