"""The class that a provider subclasses, and the host's services."""

import sys
from abc import ABC, abstractmethod
from enum import Enum
from typing import Dict, List, Optional

from . import values as v
from .wire import Channel, decode


class Level(str, Enum):
    debug = "debug"
    info = "info"
    warning = "warning"


class Cancelled(BaseException):
    """Raised in the main thread when the host gives up. `except Exception` lets it pass."""


class Context:
    """An instance's cluster, and the host's services. Any thread may use it.

    `Context(Cluster(...))` has no host, and serves to try a provider in a test of your own.
    """

    def __init__(self, cluster: v.Cluster, channel: Optional[Channel] = None) -> None:
        self.cluster = cluster
        self._channel = channel

    def log(self, level: Level, message: str) -> None:
        """Shows a line to the user. `debug` lines, and those between calls, show only with -v."""
        if self._ask("log", {"level": level, "message": message}) is None:
            print(message, file=sys.stderr)

    def cancelled(self) -> bool:
        """True once the host has given up on the current call."""
        return self._channel is not None and self._channel.cancelled

    def run_ssh(self, commands: List[v.SshCommand]) -> List[v.SshResult]:
        """Runs all commands at once over the host's connections. Results are in the same order."""
        reply = self._ask("run_ssh", {"commands": commands})
        if reply is None:
            raise RuntimeError("run_ssh works only while the host waits for a method")
        return [decode(v.SshResult, result) for result in reply["results"]]

    def _ask(self, service: str, request: v.Json) -> Optional[v.Json]:
        return None if self._channel is None else self._channel.ask(service, request)


def unsupported(method: str) -> v.Error:
    return v.Error(v.Code.unsupported, f'this provider has no method "{method}"')


class Provider(ABC):
    """Translates the host's requests for one cluster into a service's calls, and decides nothing.

    No method sleeps, polls or retries: it raises an Error with a code, and the host calls again.
    Calls never overlap. The instance can be killed and made anew between any two, so it may hold
    only caches. The constructor touches no network and accepts any `provider` section.

    To declare an optional method, override it. A method that acts on several nodes returns the
    failures by id, or None if there were none.
    """

    def __init__(self, context: Context) -> None:
        self.context = context
        self.cluster = context.cluster

    def describe(self) -> v.Description:
        """Offline, and with any `provider` section."""
        return v.Description()

    @abstractmethod
    def list(self, filter: v.Tags) -> List[v.Node]:
        """Every node that has all the tags of `filter`, in any state.

        The filter always holds Tag.cluster. Raises rather than return part of the answer.
        """

    @abstractmethod
    def launch(self, request: v.LaunchRequest) -> v.Launched:
        """Returns once the request is accepted, perhaps for fewer nodes than `count`.

        A repeated token returns the nodes that it made before.
        """

    @abstractmethod
    def terminate(self, ids: List[v.NodeId]) -> Optional[v.Failures]:
        """Unknown and already terminated ids succeed. May return before the nodes are gone."""

    def set_tags(self, changes: List[v.TagChange]) -> Optional[v.Failures]:
        """Merges the tags into each node's. An unknown id fails with `not_found`."""
        raise unsupported("set_tags")

    def validate(self, file: v.Json) -> List[v.Problem]:
        """Checks the provider's parts of the resolved cluster file, offline."""
        raise unsupported("validate")

    def bootstrap(self, read_only: bool) -> v.Bootstrapped:
        """Rewrites `cluster.file`, and may make what it then names, unless `read_only`."""
        raise unsupported("bootstrap")

    def head_file(self, file: v.Json) -> v.Json:
        """Amends the copy of the file that the head's autoscaler gets. Changes nothing."""
        raise unsupported("head_file")

    def prepare(self, request: v.PrepareRequest) -> v.NodeConfigs:
        """Makes the networks, keys and roles that the file leaves out. Safe to repeat.

        Returns the configs to launch with. Raises `unavailable` while something is still pending.
        """
        raise unsupported("prepare")

    def cleanup(self, request: v.CleanupRequest) -> None:
        """Runs when `down` has removed the nodes. Safe to repeat."""
        raise unsupported("cleanup")

    def preview(self, launches: List[v.LaunchRequest]) -> List[str]:
        """What the user should know before agreeing to these launches. Changes nothing.

        Raises `invalid` if one is sure to fail, so that no node makes way for it.
        """
        raise unsupported("preview")

    def doctor(self, request: v.DoctorRequest) -> List[v.DoctorCheck]:
        """Whether `up` would work. Changes nothing, and goes on after a check that fails."""
        raise unsupported("doctor")

    def locate(self) -> str:
        """Where `list` looks, once the environment has had its say: "my-account/eu-1"."""
        raise unsupported("locate")

    def find(self, ids: List[v.NodeId]) -> v.Found:
        """Looks up newly launched nodes that a listing left out."""
        raise unsupported("find")

    def discover(self) -> v.Discovered:
        """Every cluster where the `provider` section points, whoever launched it."""
        raise unsupported("discover")

    def addresses(self, ids: List[v.NodeId], kind: v.AddressKind) -> Dict[v.NodeId, str]:
        """For addresses that `list` leaves out because they cost a call. Omits nodes with none."""
        raise unsupported("addresses")

    def stop(self, ids: List[v.NodeId]) -> Optional[v.Failures]:
        """Powers nodes off and keeps their disks. Safe to repeat."""
        raise unsupported("stop")

    def start(self, ids: List[v.NodeId]) -> Optional[v.Failures]:
        """Powers stopped nodes on. Safe to repeat."""
        raise unsupported("start")

    def connect(self, nodes: List[v.Node]) -> Dict[v.NodeId, v.Access]:
        """How to reach running nodes. An omitted node is reached over SSH at its address."""
        raise unsupported("connect")

    def authorize(self, public_key: str) -> None:
        """Lets this OpenSSH key, in place of any earlier one, log in to the cluster's machines.

        That includes those that it may take later. An empty key withdraws it.
        """
        raise unsupported("authorize")

    def machine_types(self, node_configs: v.NodeConfigs) -> Dict[str, v.MachineType]:
        """What each node type's machine offers, by the type's name. Omits what it cannot tell."""
        raise unsupported("machine_types")

    def configure(self, request: v.ConfigureRequest) -> v.Configuration:
        """Translates a portable request. Changes nothing, and raises `invalid` if it cannot."""
        raise unsupported("configure")

    def offers(self, machine_type: str) -> List[v.MachineType]:
        """The general-purpose machines of this architecture. With a name: that machine alone."""
        raise unsupported("offers")

    def offers_for(self, query: v.OfferQuery) -> List[v.Offer]:
        """For tasks: every machine there, of any size, with its price if that is known."""
        raise unsupported("offers")

    def prices(self, products: List[v.Product]) -> List[v.Price]:
        """One price for each product, in order. It may be slow, and cannot use `run_ssh`."""
        raise unsupported("prices")

    def node_types(self) -> List[v.ManagedNodeType]:
        """For a desired state: the node types, which take the place of the file's."""
        raise unsupported("node_types")

    def safe_to_scale(self) -> bool:
        """For a desired state: false while the manager is still busy with an earlier request."""
        raise unsupported("safe_to_scale")

    def commit(self) -> None:
        """For a desired state: sends what the round changed."""
        raise unsupported("commit")

    def close(self) -> None:
        """Runs before the program ends, unless it is killed first."""

    def default_capabilities(self) -> v.Capabilities:
        """What holds where `describe` says nothing. Only a base class needs to override this."""

        def overrides(*methods: str) -> bool:
            return any(getattr(type(self), name) is not getattr(Provider, name) for name in methods)

        return v.Capabilities(
            validate=overrides("validate"),
            bootstrap=overrides("bootstrap", "head_file"),
            prepare=overrides("prepare"),
            cleanup=overrides("cleanup"),
            preview=overrides("preview"),
            doctor=overrides("doctor"),
            locate=overrides("locate"),
            find=overrides("find"),
            discover=overrides("discover"),
            addresses=overrides("addresses"),
            stop=overrides("stop", "start"),
            connect=overrides("connect"),
            authorize=overrides("authorize"),
            machine_types=overrides("machine_types"),
            # Beside `offers_for`, `configure` may be for tasks alone.
            configure=overrides("offers") or overrides("configure") and not overrides("offers_for"),
            tasks=overrides("offers_for"),
            prices=overrides("prices"),
            desired_state=overrides("node_types", "safe_to_scale", "commit"),
            writable_tags=overrides("set_tags"),
        )
