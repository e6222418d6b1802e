"""A fleet host whose logins land in a root of busybox, with none of this machine's libraries."""
import re
import shutil
import subprocess

from beds import require

# What clusterhost asks of any node. Their libraries are where no loader looks.
PROGRAMS = ["bash", "flock", "ssh-keygen"]


def make_bare(host):
    """Returns the directory that is "/" for the host's logins. The home stays where it is."""
    require(shutil.which("busybox"), "busybox-static")
    root = host.dir / "root"
    for name in ("bin", "dev", "etc", "private", "proc", "tmp", f".{host.home}"):
        (root / name).mkdir(parents=True)
    shutil.copy(shutil.which("busybox"), root / "bin")
    subprocess.run(["chroot", root, "/bin/busybox", "--install", "-s", "/bin"], check=True)
    (root / "bin/crontab").unlink(missing_ok=True)
    for name in PROGRAMS:
        program = shutil.which(name)
        files = re.findall(r"/\S+", subprocess.check_output(["ldd", program], text=True))
        for file in (program, *files):
            shutil.copy(file, root / "private")
        loader = next(file for file in files if "/ld-" in file).split("/")[-1]
        (root / "bin" / name).unlink(missing_ok=True)
        add_script(root / "bin" / name,
                   f'exec /private/{loader} --library-path /private /private/{name} "$@"')
    (root / "etc/passwd").write_text(f"root::0:0::{host.home}:/bin/bash\n")
    (root / "etc/profile").touch()

    shell = host.dir / "enter"
    add_script(shell, f'exec chroot {root} /bin/bash "$@"')
    accounts = host.dir / "passwd"
    accounts.write_text(accounts.read_text().replace("/bin/bash", str(shell)))
    host.run(f"for d in /dev /proc {host.home}; do mount --rbind $d {root}$d || exit; done")
    return root


def add_script(path, body):
    path.unlink(missing_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
