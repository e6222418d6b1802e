"""The real binary on a pseudo-terminal."""
import fcntl
import os
import pty
import select
import struct
import termios

from beds import wait_until


class Terminal:
    def __init__(self, user, *args):
        self.master, slave = pty.openpty()
        self.resize(24, 80)
        self.screen = ""
        user.env["TERM"] = "xterm"
        self.process = user.start(
            *args, stdin=slave, stdout=slave, stderr=slave, start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )
        os.close(slave)

    def resize(self, rows, columns):
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def type(self, text):
        os.write(self.master, text.encode())

    def read(self):
        try:
            while select.select([self.master], [], [], 0)[0]:
                self.screen += os.read(self.master, 65536).decode(errors="replace")
        except OSError:
            pass  # The program has closed its side.
        return self.screen

    def expect(self, text):
        try:
            wait_until(lambda: text in self.read(), repr(text), seconds=30)
        except AssertionError as error:
            raise AssertionError(f"{error} in:\n{self.screen}") from None

    def wait(self):
        wait_until(lambda: self.read() is None or self.process.poll() is not None, "the end")
        self.read()
        os.close(self.master)
        return self.process.returncode
