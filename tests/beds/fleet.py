"""Throwaway SSH hosts on a bridge in the test's own network namespace.

Each host has a real sshd and its own network, process table, host name, home, /tmp and /run.
The rest of the file system is shared. There is no default route and no DNS.
"""
import contextlib
import errno
import itertools
import os
import shlex
import signal
import socket
import subprocess
from pathlib import Path

from beds import require_root, wait_until

SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
NO_METADATA = {"AWS_EC2_METADATA_SERVICE_ENDPOINT": "http://127.0.0.1:9",
               "GCE_METADATA_HOST": "127.0.0.1:9"}
serial = itertools.count(1)

# Runs as pid 1 of a host, in the host's directory.
INIT = r"""
hostname "$1"
for d in /run /dev/shm /etc/profile.d; do mount -t tmpfs tmpfs "$d"; done
mkdir /run/sshd
for f in passwd nsswitch.conf hosts; do mount --bind "$f" "/etc/$f"; done
mount --bind /dev/null /etc/resolv.conf
mount --bind tmp /tmp
[ ! -d pam.d ] || mount --bind pam.d /etc/pam.d
cat /proc/sys/kernel/random/uuid >/run/boot_id
mount --bind /run/boot_id /proc/sys/kernel/random/boot_id
/usr/sbin/sshd -De -f "$PWD/sshd_config" -h "$PWD/host_key" &
while :; do sleep 3600 & wait; done
"""


def ip(*lines, pid=None):
    inside = ["nsenter", "-t", str(pid), "-n"] if pid else []
    subprocess.run([*inside, "ip", "-batch", "-"], input="\n".join(lines), text=True, check=True)


def make_key(path, kind="ed25519", passphrase=""):
    """Writes a key pair and returns the public line."""
    for old in (Path(path), Path(f"{path}.pub")):
        old.unlink(missing_ok=True)
    subprocess.run(
        ["ssh-keygen", "-q", "-t", kind, "-N", passphrase, "-C", "test", "-f", path], check=True
    )
    return Path(f"{path}.pub").read_text().strip()


class Host:
    """One machine. Every user in `users` is uid 0 and has the same `home`."""

    init = ["bash", "-ec", INIT, "init"]
    sign_of_life = "Server listening"

    def __init__(self, fleet, address, keys, home, users, port, path, env=None, name=None):
        self.fleet, self.address, self.port = fleet, address, port
        self.name = name or f"node{next(serial)}"
        self.dir = fleet.dir / self.name
        self.home = home or self.dir / "home"
        self.process = None
        self.dir.mkdir()
        (self.home / ".ssh").mkdir(parents=True, exist_ok=True)
        (self.home / ".ssh/authorized_keys").write_text("".join(f"{key}\n" for key in keys))
        search = ":".join([*map(str, path), SYSTEM_PATH])
        (self.home / ".bashrc").write_text(f"export PATH={shlex.quote(search)}\n")
        (self.home / ".profile").write_text(". ~/.bashrc\n")
        accounts = "".join(f"{user}::0:0::{self.home}:/bin/bash\n" for user in users)
        (self.dir / "passwd").write_text(accounts + "sshd:x:100:65534::/run/sshd:/bin/false\n")
        (self.dir / "nsswitch.conf").write_text("passwd: files\ngroup: files\nhosts: files\n")
        (self.dir / "hosts").write_text(f"127.0.0.1 localhost\n{address} {self.name}\n")
        # For every session, whatever its shell.
        variables = [f"{name}={value}" for name, value in {**NO_METADATA, **(env or {})}.items()]
        (self.dir / "sshd_config").write_text(
            f"Port {port}\nPasswordAuthentication no\nKbdInteractiveAuthentication no\n"
            "PidFile none\nPrintMotd no\nPrintLastLog no\nStrictModes no\n"
            f"Subsystem sftp internal-sftp\nSetEnv {' '.join(variables)}\n"
        )
        self.host_key = make_key(self.dir / "host_key")

    def power_on(self):
        (self.dir / "tmp").mkdir(mode=0o1777, exist_ok=True)
        log = self.dir / "log"
        with log.open("w") as output:
            self.process = subprocess.Popen(
                ["unshare", "--net", "--mount", "--uts", "--ipc", "--pid", "--fork"]
                + ["--kill-child", "--mount-proc", *self.init, self.name],
                cwd=self.dir,
                env={"PATH": SYSTEM_PATH},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        wait_until(lambda: self.sign_of_life in log.read_text(), f"{self.name}: see {log}")
        self.link = f"v{next(serial)}"
        pid = self.process.pid
        # A fixed hardware address keeps the neighbours' ARP entries true across a reboot.
        mac = "02:00:" + ":".join(f"{int(part):02x}" for part in self.address.split("."))
        ip(
            f"link add {self.link} up master {self.fleet.bridge}"
            f" type veth peer eth0 address {mac} netns {pid}"
        )
        ip("link set lo up", f"addr add {self.address}/16 dev eth0", "link set eth0 up", pid=pid)
        with socket.socket(type=socket.SOCK_DGRAM) as probe:
            is_routed = probe.connect_ex((self.address, 9)) == 0
        if is_routed:
            wait_until(self.has_carrier, f"the link to {self.name}")

    def has_carrier(self):
        """A busy kernel takes seconds to start a new link. The port is one that nobody serves."""
        with socket.socket() as probe:
            probe.settimeout(1)
            return probe.connect_ex((self.address, 9)) not in (errno.EAGAIN, errno.EHOSTUNREACH)

    def power_off(self):
        """Pulls the plug: the host stops answering, and its processes die."""
        if self.process:
            ip(f"link del {self.link}")
            os.kill(self.init_pid(), signal.SIGKILL)
            self.process.wait()
            self.process = None

    def reboot(self):
        self.power_off()
        self.power_on()

    def is_free(self):
        """Whether no cluster has a claim in its home."""
        return not list(self.home.glob(".clusterhost/claims/*"))

    def set_login_shell(self, program):
        accounts = self.dir / "passwd"
        accounts.write_text(accounts.read_text().replace("/bin/bash", program))

    @contextlib.contextmanager
    def refusing_sessions(self):
        accounts = self.dir / "passwd"
        before = accounts.read_text()
        self.set_login_shell("/bin/false")
        yield
        accounts.write_text(before)
        self.cut_connections()  # sshd reads an account's shell once for each connection.

    def configure_sshd(self, line):
        """Takes a reboot."""
        with (self.dir / "sshd_config").open("a") as config:
            config.write(line + "\n")
        self.reboot()

    def want_second_factor(self, code):
        """From now on a login takes the key and then this code, which PAM asks for."""
        check = self.dir / "check_code"
        check.write_text(f'#!/bin/bash\nread -r -d "" code; [[ $code == {code} ]]\n')
        check.chmod(0o755)
        (self.dir / "pam.d").mkdir()
        rules = [f"{kind} required pam_permit.so\n" for kind in ("auth", "account", "session")]
        (self.dir / "pam.d/sshd").write_text(
            f"auth required pam_exec.so expose_authtok {check}\n" + "".join(rules))
        config = self.dir / "sshd_config"
        config.write_text("KbdInteractiveAuthentication yes\nUsePAM yes\nPermitRootLogin yes\n"
                          + config.read_text())
        self.configure_sshd("AuthenticationMethods publickey,keyboard-interactive")

    def entrance(self):
        """The words that run a program inside the host, without SSH."""
        return ["nsenter", "-t", str(self.init_pid()), "-n", "-m", "-u", "-i", "-p"]

    def command(self, script):
        shell = ["env", "-i", f"HOME={self.home}", "bash", "-c", f". ~/.bashrc; cd; {script}"]
        return self.entrance() + shell

    def run(self, script, check=True):
        """Returns the standard output of a bash script run inside the host."""
        return subprocess.run(
            self.command(script), stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True,
            check=check,
        ).stdout

    def processes(self):
        """The command lines of the host's live processes, by pid, but for the idle shells of kept
        connections. Those have no child, and no file open beyond the standard three."""
        files, *lines = self.run(
            "echo /proc/[0-9]*/fd/[3-9]; exec ps -eo pid=,ppid=,s=,args=").splitlines()
        rows = [line.split(None, 3) for line in lines]
        busy = {row[1] for row in rows} | {path.split("/")[2] for path in files.split()}
        return {int(pid): args for pid, _, state, args in rows
                if state != "Z" and (pid in busy or "read -r -N" not in args)}

    def logins(self):
        """The pids of sshd's processes that serve a connection."""
        return [pid for pid, args in self.processes().items()
                if args.startswith(("sshd:", "sshd-session:")) and "[listener]" not in args]

    def cut_connections(self):
        """Ends every SSH connection to the host, which goes on taking new ones."""
        self.run(f"kill -KILL {' '.join(map(str, self.logins()))} 2>/dev/null", check=False)

    def hide_from_client(self):
        """From now on only the other hosts can reach this one."""
        ip(f"route add unreachable {self.address}")
        self.fleet.hidden.append(self.address)

    def init_pid(self):
        pid = self.process.pid
        return int(Path(f"/proc/{pid}/task/{pid}/children").read_text().split()[0])


class Fleet:
    """The network NET.0.0/16, with the test itself at NET.0.1."""

    def __init__(self, directory, net="10.77"):
        require_root()
        self.dir, self.net = Path(directory), net
        self.dir.mkdir(exist_ok=True)
        self.hosts, self.hidden = [], []
        self.client_address = f"{net}.0.1"
        self.key = self.dir / "id_ed25519"
        self.public_key = make_key(self.key)
        self.bridge = f"br{next(serial)}"
        ip(
            f"link add {self.bridge} address 02:01:00:00:00:01 up type bridge",
            f"addr add {self.client_address}/16 dev {self.bridge}",
        )

    def add(self, address=None, keys=None, home=None, users=("root",), port=22, path=(), env=None):
        """Starts a host. By default it is NET.1.N and admits `self.key`."""
        address = address or f"{self.net}.1.{len(self.hosts) + 1}"
        keys = [self.public_key] if keys is None else keys
        host = Host(self, address, keys, home, users, port, path, env)
        self.hosts.append(host)
        host.power_on()
        return host

    def add_many(self, count, **options):
        return [self.add(**options) for _ in range(count)]

    def close(self):
        for host in self.hosts:
            host.power_off()
        ip(f"link del {self.bridge}", *(f"route del unreachable {a}" for a in self.hidden))
