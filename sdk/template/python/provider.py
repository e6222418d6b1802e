#!/usr/bin/env python3
# clusterhost-plugin: {"name": "@NAME@", "version": "0.1.0", "abi": "1.1", "types": ["@NAME@"]}
"""A provider translates clusterhost's calls and decides nothing: the host plans, waits and retries.

The docstrings of clusterhost_sdk.Provider state what each method promises.
"""
import errno
import fcntl
import json
import multiprocessing
import os
import random
import shutil
import signal
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Dict, Iterator, List, Set

import clusterhost_sdk as sdk

DEFAULT_DIRECTORY = "~/.@NAME@-machines"


class MachineProvider(sdk.Provider):
    def describe(self) -> sdk.Description:
        # Reads no config and calls no service: `validate` and `plugin info` call it too.
        where = f"Where the machines are kept (default: {DEFAULT_DIRECTORY})"
        return sdk.Description(
            capabilities=sdk.Capabilities(shares_computer=True),
            config_keys=[sdk.ConfigKey("directory", where)],
        )

    def validate(self, file: sdk.Json) -> List[sdk.Problem]:
        try:
            self.directory()
        except sdk.Error as error:
            return [sdk.Problem(["provider", "directory"], str(error), error.failure.hint)]
        return []

    def list(self, filter: sdk.Tags) -> List[sdk.Node]:
        with self.machines() as machines:
            return [to_node(machine) for machine in machines.having(filter)]

    def launch(self, request: sdk.LaunchRequest) -> sdk.Launched:
        with self.machines() as machines:
            # The token is one of the tags, so a repeated request finds what it made before.
            order = {sdk.Tag.cluster: self.cluster.name, sdk.Tag.token: request.token}
            made = machines.having(order)
            while len(made) < request.count:
                made.append(machines.create(request.tags))
                self.context.log(sdk.Level.debug, f"created {made[-1].id}")
            return sdk.Launched([to_node(machine) for machine in made])

    def set_tags(self, changes: List[sdk.TagChange]) -> sdk.Failures:
        failures = {}
        with self.machines() as machines:
            ours = self.by_id(machines)
            for change in changes:
                if change.id in ours:
                    ours[change.id].tags.update(change.tags)
                    machines.save(ours[change.id])
                else:
                    failures[change.id] = sdk.Failure(sdk.Code.not_found, f"no machine {change.id}")
        return failures

    def terminate(self, ids: List[sdk.NodeId]) -> None:
        with self.machines() as machines:
            # An id that names no machine is a success: the node is gone, as was asked.
            for machine in self.by_id(machines).values():
                if machine.id in ids:
                    machines.destroy(machine)

    # If your machines run sshd, delete this method, and `shares_computer` above.
    def connect(self, nodes: List[sdk.Node]) -> Dict[sdk.NodeId, sdk.Access]:
        with self.machines() as machines:
            ours = self.by_id(machines)
            known = [ours[node.id] for node in nodes if node.id in ours]
            return {machine.id: sdk.Access(argv=machines.shell(machine)) for machine in known}

    def directory(self) -> Path:
        path = os.environ.get(Machines.VARIABLE) or self.cluster.provider.get("directory")
        path = DEFAULT_DIRECTORY if path is None else path
        if not isinstance(path, str) or not path.startswith(("/", "~/")):
            problem = "provider.directory is not an absolute path"
            raise sdk.Error(sdk.Code.invalid, problem, hint="start it with / or ~/")
        return Path(path).expanduser()

    @contextmanager
    def machines(self) -> Iterator["Machines"]:
        """Turns the service's failures into the contract's. Any other is shown as a bug."""
        try:
            with Machines(self.directory()) as machines:
                yield machines
        except OSError as error:
            code = sdk.Code.unavailable if error.errno == errno.ENOTEMPTY else sdk.Code.invalid
            raise sdk.Error(code, str(error))

    def by_id(self, machines: "Machines") -> Dict[sdk.NodeId, "Machine"]:
        """This cluster's machines."""
        ours = machines.having({sdk.Tag.cluster: self.cluster.name})
        return {machine.id: machine for machine in ours}


def to_node(machine: "Machine") -> sdk.Node:
    return sdk.Node(machine.id, sdk.State.running, tags=machine.tags, internal_ip=machine.address)


# The rest is a stand-in for your service, which needs no account: a machine is a directory, a
# loopback address and the processes started in it. It is not isolation. Replace it with your API.


@dataclass
class Machine:
    id: str
    address: str
    tags: sdk.Tags
    #: Its processes have this as their limit on file locks, which Linux hands down to every child
    #: and does not enforce. Unlike a variable, it survives a daemon's start.
    mark: int


class Machines:
    """The machines of all clusters in one directory, which is locked within `with`."""

    #: Tells a clusterhost that runs on one of the machines where the others are.
    VARIABLE = "MACHINES_DIRECTORY"

    def __init__(self, directory: Path) -> None:
        self.directory = directory

    def __enter__(self) -> "Machines":
        self.directory.mkdir(parents=True, exist_ok=True)
        self.lock = os.open(self.directory, os.O_RDONLY)
        fcntl.flock(self.lock, fcntl.LOCK_EX)
        return self

    def __exit__(self, *exception: object) -> None:
        os.close(self.lock)

    def having(self, tags: sdk.Tags) -> List[Machine]:
        records = [folder / "machine.json" for folder in sorted(self.directory.iterdir())]
        machines = [Machine(**json.loads(path.read_text())) for path in records if path.exists()]
        return [machine for machine in machines if sdk.matches(machine.tags, tags)]

    def create(self, tags: sdk.Tags) -> Machine:
        taken = {machine.address for machine in self.having({})}
        address = ""
        while not address or address in taken:
            address = "127." + ".".join(str(random.randint(1, 254)) for _ in range(3))
        machine = Machine(f"m{os.urandom(5).hex()}", address, tags, random.randint(2**61, 2**62))
        self.home(machine).mkdir(parents=True)
        self.save(machine)
        return machine

    def save(self, machine: Machine) -> None:
        draft = self.directory / machine.id / "machine.new"
        draft.write_text(json.dumps(asdict(machine)))
        draft.rename(draft.with_name("machine.json"))

    def destroy(self, machine: Machine) -> None:
        # A head may ask for its own end. So the work is done by a process that outlives this one.
        wiper = multiprocessing.get_context("fork").Process(target=self.wipe, args=[machine])
        wiper.start()
        wiper.join()
        if wiper.exitcode != 0:
            raise OSError(errno.ENOTEMPTY, f"cannot remove {self.directory / machine.id}")

    def wipe(self, machine: Machine) -> None:
        os.setsid()
        killed: Set[int] = set()
        # A process may have had time to fork, so look again.
        while fresh := set(self.processes(machine)) - killed - {os.getpid()}:
            for pid in fresh:
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            killed |= fresh
        # The record goes last, so that a failure leaves a machine that can be destroyed again.
        if self.home(machine).exists():
            shutil.rmtree(self.home(machine))
        shutil.rmtree(self.directory / machine.id)

    def shell(self, machine: Machine) -> List[str]:
        """A command that runs its further arguments on the machine."""
        variables = [f"HOME={self.home(machine)}", f"{self.VARIABLE}={self.directory}"]
        return ["prlimit", f"--locks={machine.mark}:", "env", *variables]

    def home(self, machine: Machine) -> Path:
        return self.directory / machine.id / "home"

    def processes(self, machine: Machine) -> Iterator[int]:
        for pid in filter(str.isdigit, os.listdir("/proc")):
            with suppress(OSError):
                if f" {machine.mark} " in Path("/proc", pid, "limits").read_text():
                    yield int(pid)


if __name__ == "__main__":
    sdk.serve(MachineProvider)
