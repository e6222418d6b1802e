#pragma once

#include <functional>

namespace clusterhost {

/// Calls a function when it goes out of scope, however that happens.
class OnExit {
 public:
  explicit OnExit(std::function<void()> action) : action_(std::move(action)) {}
  OnExit(const OnExit&) = delete;
  ~OnExit() { action_(); }

 private:
  std::function<void()> action_;
};

}  // namespace clusterhost
