#include "transport/questions.hpp"

#include <fcntl.h>
#include <termios.h>
#include <unistd.h>

#include <map>

#include "support/local_socket.hpp"
#include "support/log.hpp"
#include "support/on_exit.hpp"
#include "transport/frame.hpp"

namespace clusterhost {
namespace {

std::string read_secret(int terminal, const std::string& question) {
  termios before{};
  tcgetattr(terminal, &before);
  termios silent = before;
  silent.c_lflag &= ~ECHO;
  tcsetattr(terminal, TCSAFLUSH, &silent);
  log::hide_progress(true);
  const OnExit at_end([&] {
    tcsetattr(terminal, TCSANOW, &before);
    write_all(terminal, "\n");
    log::hide_progress(false);
  });
  write_all(terminal, printable(question));
  const std::string line = read_some(terminal);
  return line.substr(0, line.find('\n'));
}

}  // namespace

Asker terminal_asker() {
  if (!isatty(STDIN_FILENO) && !isatty(STDERR_FILENO)) return {};
  static const Fd terminal(open("/dev/tty", O_RDWR | O_CLOEXEC));
  if (tcgetpgrp(terminal.get()) != getpgrp()) return {};
  using Answers = std::map<std::string, std::string>;
  return [given = std::make_shared<Answers>()](const std::string& question) {
    static Semaphore turns;
    static Answers passphrases;
    const Semaphore::Slot turn(turns);
    // One key serves many hosts. A login that asks for it again was given the wrong one.
    std::string& answer = (*given)[question];
    if (passphrases.contains(question) && passphrases.at(question) != answer) {
      return answer = passphrases.at(question);
    }
    answer = read_secret(terminal.get(), question);
    if (question.starts_with("Enter passphrase for key")) passphrases[question] = answer;
    return answer;
  };
}

AskpassServer::AskpassServer(fs::path socket, Asker ask)
    : socket_(std::move(socket)), listener_(listen_at(socket_)) {
  task_.spawn([this, ask = std::move(ask)] {
    while (true) {
      const Fd caller = accept_own(listener_.get());
      FrameSocket frames(caller.get());
      const auto question = frames.receive();
      is_asking_ = true;
      if (question) frames.send({"answer", ask(question->body)});
      is_asking_ = false;
      has_asked_ = true;
    }
  });
}

Strings AskpassServer::prefix() const {
  // Before 8.4, OpenSSH runs the program only if there seems to be a display.
  return {"env", "SSH_ASKPASS=" + this_program().string(), "SSH_ASKPASS_REQUIRE=force",
          "DISPLAY=none", fmt::format("{}={}", question_variable, socket_.string())};
}

int pass_question_on(const std::string& question) {
  if (environment("SSH_ASKPASS_PROMPT") == "none") return 0;  // It only says to touch a token.
  const Fd server = connect_to(environment(question_variable));
  if (!server) return 1;
  FrameSocket frames(server.get());
  frames.send({"question", question});
  const auto answer = frames.receive();
  return answer && write_all(STDOUT_FILENO, answer->body + "\n") ? 0 : 1;
}

}  // namespace clusterhost
