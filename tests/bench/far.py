"""A second client, 40 ms away from the fleet: a network namespace behind a delaying cable."""
import collections
import fcntl
import os
import select
import struct
import subprocess
import time

from beds import wait_until
from beds.fleet import ip

TUNSETIFF, TAP_WITHOUT_HEADER = 0x400454CA, 0x1002
ONE_WAY = 0.02


def open_tap(name):
    tap = os.open("/dev/net/tun", os.O_RDWR)
    fcntl.ioctl(tap, TUNSETIFF, struct.pack("16sH", name.encode(), TAP_WITHOUT_HEADER))
    return tap


def carry(near, far):
    frames = collections.deque()
    while True:
        wait = max(frames[0][0] - time.monotonic(), 0) if frames else None
        for end in select.select([near, far], [], [], wait)[0]:
            frames.append((time.monotonic() + ONE_WAY, near + far - end, os.read(end, 2048)))
        while frames and frames[0][0] <= time.monotonic():
            try:
                os.write(*frames.popleft()[1:])
            except OSError:
                pass  # The other end is not up yet.


class FarClient:
    def __init__(self, fleet):
        near, far = open_tap("near"), open_tap("far")
        self.cable = os.fork()
        if self.cable == 0:
            carry(near, far)
        self.holder = subprocess.Popen(["unshare", "--net", "sleep", "infinity"])
        pid = self.holder.pid
        wait_until(lambda: os.readlink(f"/proc/{pid}/ns/net") != os.readlink("/proc/self/ns/net"),
                   "the namespace")
        ip(f"link set near master {fleet.bridge} txqueuelen 10000 up", f"link set far netns {pid}")
        ip("link set lo up", f"addr add {fleet.net}.0.2/16 dev far",
           "link set far txqueuelen 10000 up", pid=pid)
        self.prefix = ["nsenter", "-t", str(pid), "-n"]

    def close(self):
        os.kill(self.cable, 9)
        self.holder.kill()
