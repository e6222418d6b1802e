#include "support/terminal.hpp"

#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <csignal>

#include "support/fd.hpp"
#include "support/tasks.hpp"

namespace clusterhost {

TerminalSize terminal_size(int fd) {
  winsize size{};
  if (ioctl(fd, TIOCGWINSZ, &size) != 0 || size.ws_col == 0 || size.ws_row == 0) return {};
  return {size.ws_col, size.ws_row};
}

TerminalSize wait_for_resize(TerminalSize size) {
  static const int resized = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
  std::signal(SIGWINCH, [](int) { eventfd_write(resized, 1); });
  while (terminal_size() == size) read_some(resized);
  return terminal_size();
}

RawTerminal::RawTerminal() : is_terminal_(tcgetattr(STDIN_FILENO, &before_) == 0) {
  termios raw = before_;
  cfmakeraw(&raw);
  if (is_terminal_) tcsetattr(STDIN_FILENO, TCSADRAIN, &raw);
}

RawTerminal::~RawTerminal() {
  if (is_terminal_) tcsetattr(STDIN_FILENO, TCSADRAIN, &before_);
}

}  // namespace clusterhost
