"""A user at a computer of their own, running the real binary."""
import contextlib
import json
import os
import signal
import subprocess
from pathlib import Path

import yaml

from beds.fleet import SYSTEM_PATH

SOURCE = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("CLUSTERHOST_TEST_BUILD", SOURCE / "build")).resolve()
BINARY = BUILD / "host/clusterhost"
SANITIZER_STATUS = 99


def processes_with(text):
    """The pids of those whose command lines hold it."""
    found = []
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            if text.encode() in Path(f"/proc/{pid}/cmdline").read_bytes():
                found.append(int(pid))
    return found


def processes_in(directory):
    """The pids of the others whose working directories are under it."""
    found = []
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            if os.readlink(f"/proc/{pid}/cwd").startswith(f"{directory}/"):
                found.append(int(pid))
    return [pid for pid in found if pid != os.getpid()]


def signal_all(pids, number):
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, number)


class User:
    """Has an empty home and a working directory, and inherits no credentials or settings."""

    def __init__(self, directory):
        self.home = Path(directory) / "home"
        self.cwd = Path(directory) / "work"
        self.home.mkdir(parents=True)
        self.cwd.mkdir()
        self.started = []
        self.prefix = []
        """Words that run the program somewhere else."""
        self.env = {
            "HOME": str(self.home),
            "PATH": SYSTEM_PATH,
            "LANG": "C.UTF-8",
            "AWS_EC2_METADATA_DISABLED": "true",
            "CLUSTERHOST_PRICE_TIMEOUT": "30",  # So that what is shown does not depend on the load.
            "GCE_METADATA_HOST": "127.0.0.1:9",
            "ASAN_OPTIONS": f"handle_sigill=1:exitcode={SANITIZER_STATUS}",
            "TSAN_OPTIONS": f"halt_on_error=1:exitcode={SANITIZER_STATUS}",
        }
        self.install(BUILD)

    def install(self, build):
        """From now on the program and its plugins are those of this build."""
        self.binary = build / BINARY.relative_to(BUILD)
        self.env["CLUSTERHOST_PLUGIN_PATH"] = ":".join(map(str, sorted(build.glob("plugins/*/"))))

    def write(self, content, name="cluster.yaml"):
        """Saves text, or a dict as YAML, in the working directory and returns its path."""
        path = self.cwd / name
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(".draft")  # A program in the background may be reading the file.
        text = content if isinstance(content, str) else yaml.dump(content, sort_keys=False)
        draft.write_text(text)
        return draft.rename(path)

    def run(self, *args, status=0, input=""):
        """Runs clusterhost and checks its exit status, unless `status` is None."""
        done = subprocess.run(
            [*self.prefix, self.binary, *map(str, args)], cwd=self.cwd, env=self.env, input=input,
            capture_output=True, text=True,
        )
        report = f"exit {done.returncode}\n{done.stdout}\n{done.stderr}"
        assert "Sanitizer" not in done.stderr, report
        assert status is None or done.returncode == status, report
        return done

    def json(self, *args, status=0):
        return json.loads(self.run("--json", *args, status=status).stdout)

    def start(self, *args, **options):
        """Starts clusterhost in the background, with its output in pipes."""
        streams = dict(stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        process = subprocess.Popen(
            [*self.prefix, self.binary, *map(str, args)], cwd=self.cwd, env=self.env,
            **{"text": True, **streams, **options},
        )
        self.started.append(process)
        return process

    def nodes(self, file):
        return self.json("status", file)["nodes"]

    def plan(self, file, *flags):
        return self.json("plan", file, *flags)["actions"]

    def keepers(self):
        """The pids of the processes that keep this user's connections."""
        return processes_with(f"\0__keep-connections\0{self.home}/")

    def close(self):
        signal_all(self.keepers(), signal.SIGTERM)
        for process in self.started:
            process.kill()
            process.wait()
