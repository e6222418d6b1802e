"""Real parts to test against, and what it takes to start them."""
import json
import os
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

TOOLS = Path(os.environ.get("CLUSTERHOST_TEST_TOOLS", Path.home() / ".cache/clusterhost-test"))


def require(condition, what):
    """Skips the test when a bed cannot run here. Under CI that is a failure."""
    if not condition:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def require_root():
    require(os.geteuid() == 0, "root, to make namespaces")


def tool_bin(name):
    """The bin directory of an environment that scripts/test makes from tests/beds/NAME.conda."""
    require((TOOLS / name / "bin").is_dir(), f"the {name} tools: see scripts/test")
    return TOOLS / name / "bin"


def wait_until(check, what, seconds=60, every=0.03):
    """Polls `check` and returns its first true result."""
    deadline = time.monotonic() + seconds
    while True:
        began = time.monotonic()
        if result := check():
            return result
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        # A costly check must leave the processor to what it waits for.
        time.sleep(max(every, min(2 * (time.monotonic() - began), 1)))


@contextmanager
def full_disk(path):
    require_root()
    path.mkdir(parents=True, exist_ok=True)
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4k", "tmpfs", path], check=True)
    try:
        (path / "filler").write_bytes(b"x" * 4096)
        yield
    finally:
        subprocess.run(["umount", "-l", path], check=True)


def json_among(text):
    """What a Ray program has printed. Ray adds notices at any time, as of a raylet that died."""
    (line,) = (line for line in text.splitlines() if line.startswith(("[{", '["', "[[", "{")))
    return json.loads(line)
