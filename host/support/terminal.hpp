#pragma once

#include <termios.h>

namespace clusterhost {

struct TerminalSize {
  int columns = 80;
  int rows = 24;
  bool operator==(const TerminalSize&) const = default;
};

/// Of the terminal on descriptor `fd`.
TerminalSize terminal_size(int fd = 0);
/// Returns the new size once it differs from `size`.
TerminalSize wait_for_resize(TerminalSize size);

/// Passes every key through, Ctrl-C included, while it is in scope.
class RawTerminal {
 public:
  RawTerminal();
  RawTerminal(const RawTerminal&) = delete;
  ~RawTerminal();

 private:
  termios before_{};
  bool is_terminal_;
};

}  // namespace clusterhost
