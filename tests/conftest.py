import ctypes
import os
import shutil
import signal
import tempfile
from pathlib import Path

import pytest

from beds.clusters import Queue, sandbox_cluster
from beds.fleet import Fleet, ip
from beds.remote import Service
from beds.slurm import running as running_slurm
from beds.user import User, processes_in, processes_with, signal_all

CLONE_NEWNET = 0x40000000


def pytest_configure():
    # Each test process gets a network with no way out. Without root, only loopback is used.
    if os.geteuid() == 0:
        if ctypes.CDLL(None, use_errno=True).unshare(CLONE_NEWNET) != 0:
            raise OSError(ctypes.get_errno(), "cannot make a network namespace")
        ip("link set lo up")


@pytest.fixture
def scratch():
    """A directory with a short path (for sockets), which hosts see although /tmp is private."""
    path = Path(tempfile.mkdtemp(prefix="ch-", dir="/var/tmp"))
    yield path
    # A watchdog outlives a node whose directory a test has taken from under it.
    signal_all(processes_with(f"{path}/") + processes_in(path), signal.SIGKILL)
    shutil.rmtree(path, ignore_errors=True)


@pytest.fixture
def make_user(scratch):
    """Makes users on separate computers: they share no local state."""
    users = []

    def make():
        users.append(User(scratch / f"user{len(users)}"))
        return users[-1]

    yield make
    for user in users:
        user.close()


@pytest.fixture
def user(make_user):
    return make_user()


@pytest.fixture
def fleet(scratch):
    fleet = Fleet(scratch / "fleet")
    yield fleet
    fleet.close()


@pytest.fixture
def sandbox(user):
    cluster = sandbox_cluster(user)
    cleanup = user.write(cluster.config, "cleanup.yaml")
    yield cluster
    user.close()
    user.run("down", "-y", "--purge", cleanup)


@pytest.fixture
def queue(sandbox):
    return Queue(sandbox)


@pytest.fixture
def service(scratch, user):
    service = Service(scratch / "nodes")
    service.install(user)
    yield service
    user.close()
    service.close()


@pytest.fixture(scope="module")
def slurm_bed():
    with running_slurm() as bed:
        yield bed


@pytest.fixture
def slurm(slurm_bed):
    yield slurm_bed
    slurm_bed.reset()
