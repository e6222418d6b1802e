"""Real Docker or Podman inside a fleet host, with images made on the spot."""
import re
import shutil
import subprocess
import tarfile
from pathlib import Path

from beds import require, wait_until
from beds.fleet import SYSTEM_PATH

IMAGES = ["localhost/bed/node:1", "localhost/bed/node:2"]


def make_root(directory):
    """A tar file of busybox, bash and rsync, whose user's home is not the host's."""
    root = directory / "root"
    for name in ("bin", "etc", "tmp", "home/inner"):
        (root / name).mkdir(parents=True)
    (root / "tmp").chmod(0o1777)
    (root / "etc/passwd").write_text("root:x:0:0::/home/inner:/bin/bash\n")
    (root / "etc/profile").write_text("export PATH=/usr/bin:/bin\n")
    for program in ("/bin/busybox", "/bin/bash", "/usr/bin/rsync"):
        needs = subprocess.run(["ldd", program], capture_output=True, text=True).stdout
        for path in [program, *re.findall(r"/\S+", needs)]:
            (root / path[1:]).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, root / path[1:])
    for applet in subprocess.check_output(["/bin/busybox", "--list"], text=True).split():
        if not (root / "bin" / applet).exists():
            (root / "bin" / applet).symlink_to("busybox")
    with tarfile.open(directory / "root.tar", "w") as tar:
        tar.add(root, ".")
    return directory / "root.tar"


class Engine:
    def __init__(self, name, host, root_tar):
        require(shutil.which(name, path=SYSTEM_PATH) and Path("/bin/busybox").exists(), name)
        self.name, self.host = name, host
        host.run("mount -t tmpfs tmpfs /var/lib")
        if name == "docker":
            host.run(
                "mount -t tmpfs tmpfs /etc/docker; setsid dockerd --iptables=false"
                f" --ip-masq=false --bridge=none </dev/null >{host.dir}/dockerd.log 2>&1 &"
            )
            wait_until(lambda: host.run("docker ps 2>/dev/null", check=False), "dockerd")
        else:
            (host.dir / "containers.conf").write_text(
                '[containers]\ndefault_ulimits = []\n[engine]\ncgroup_manager = "cgroupfs"\n'
                'events_logger = "file"\nruntime = "runc"\n'
            )
            with (host.home / ".bashrc").open("a") as bashrc:
                bashrc.write(f"export CONTAINERS_CONF={host.dir}/containers.conf\n")
        self.run(f"import {root_tar} {IMAGES[0]} 2>&1")
        self.run(f"tag {IMAGES[0]} {IMAGES[1]}")

    def run(self, arguments):
        return self.host.run(f"{self.name} {arguments}")

    def containers(self):
        """The running containers' ids by name."""
        return dict(map(str.split, self.run("ps --format '{{.Names}} {{.ID}}'").splitlines()))

    def close(self):
        for name in self.containers():
            self.run(f"kill {name}")
