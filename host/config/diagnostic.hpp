#pragma once

#include <clusterhost/types.hpp>

namespace clusterhost {

struct Position {
  int line = 0;  ///< From 1. 0 if there is none.
  int column = 0;
};

/// Something wrong with a file, or worth a warning.
struct Diagnostic {
  sdk::Problem problem;
  Position position;
};

}  // namespace clusterhost
