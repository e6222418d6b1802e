"""The values that cross the plugin boundary. Each field is the JSON field of the same name.

An empty string means "not known" or "not given".
"""

from dataclasses import dataclass, field
from enum import Enum
from typing import Any, Dict, List, Optional

Json = Dict[str, Any]
NodeId = str
Tags = Dict[str, str]
#: Amounts under Ray's names: "CPU", "GPU", "memory" (bytes), "accelerator_type:T4".
Resources = Dict[str, float]
#: Each node type's `node_config`, by the type's name.
NodeConfigs = Dict[str, Json]


class Tag:
    """Tags that the host sets at launch. A provider gives every tag back as it was written."""

    cluster = "ray-cluster-name"  # Any text.
    name = "ray-node-name"  # "ray-<cluster>-<kind>".
    kind = "ray-node-type"  # "head" or "worker".
    node_type = "ray-user-node-type"  # Any text.
    status = "ray-node-status"  # "up-to-date" means ready.
    token = "ray-launch-request"  # LaunchRequest.token.


def matches(tags: Tags, filter: Tags) -> bool:
    """True if `tags` has every pair of `filter`."""
    return filter.items() <= tags.items()


class Code(str, Enum):
    """Tells the host what to do about a failure."""

    invalid = "invalid"  # The request or the file is wrong, or a quota forbids it. Not retried.
    auth = "auth"  # Credentials are missing or refused. Not retried.
    capacity = "capacity"  # No machine is to be had. Retried only with `max_tries` above 1.
    throttled = "throttled"  # Too many calls. Retried.
    unavailable = "unavailable"  # A passing fault, an unknown outcome or pending work. Retried.
    not_found = "not_found"  # No such node. Retried only with `max_tries` above 1.
    unsupported = "unsupported"  # The provider lacks the method. Not retried.


@dataclass
class Failure:
    code: Code = Code.invalid
    message: str = ""  # In the service's own words. Shown to the user, so no secrets.
    hint: str = ""  # What the user can try.
    retry_after_ms: int = 0  # The first delay, from which the host backs off. 0: host's choice.
    max_tries: int = 0  # Counting the first. 0: host's choice.
    zone: str = ""  # For `capacity`: where there was none.
    waiting: bool = False  # With `unavailable`: nothing is wrong, and the work is still pending.
    quota: bool = False  # With `invalid`: the request is sound, and a quota forbids it.


#: The nodes of a batch for which a call failed. The others succeeded.
Failures = Dict[NodeId, Failure]


class Error(Exception):
    """Raised to fail a whole call. Any other exception is reported as a fault of the plugin."""

    def __init__(
        self,
        code: Code,
        message: str,
        hint: str = "",
        retry_after_ms: int = 0,
        max_tries: int = 0,
        zone: str = "",
        waiting: bool = False,
        quota: bool = False,
    ) -> None:
        super().__init__(code, message)
        self.failure = Failure(
            Code(code), message, hint, retry_after_ms, max_tries, zone, waiting, quota
        )

    def __str__(self) -> str:
        return self.failure.message

    @staticmethod
    def of(failure: Failure) -> "Error":
        return Error(**vars(failure))


class State(str, Enum):
    pending = "pending"  # Being created or started.
    running = "running"  # Powered on. It need not accept commands yet.
    stopping = "stopping"  # On its way to `stopped`.
    stopped = "stopped"  # Off, with its disk kept.
    terminating = "terminating"  # Being deleted. The host waits for it to go.
    terminated = "terminated"  # Gone, or certain to go. May be left out of listings.
    failed = "failed"  # Exists, but will never run. The host removes it.
    unreachable = "unreachable"  # The provider cannot tell. Never taken for ready, free or gone.


@dataclass
class Billing:
    """What a machine's price depends on, besides its type and the `provider` section."""

    spot: bool = False
    zones: List[str] = field(default_factory=list)  # Where it is, or may be. None stands for any.
    extras: Dict[str, int] = field(default_factory=dict)  # Paid for on top: {"t4": 2}.


@dataclass
class Node:
    id: NodeId  # Unique in the cluster, and the same in every process.
    state: State = State.pending
    reason: str = ""  # Why it is pending, failed or unreachable, in the service's words.
    tags: Tags = field(default_factory=dict)
    zone: str = ""
    internal_ip: str = ""
    external_ip: str = ""
    group: str = ""  # Hosts with one `group` are launched, counted and removed as one.
    host_index: int = 0  # From 0, within the group.
    group_size: int = 1  # How many hosts the whole group has.
    spot: bool = False  # It is terminated where another node would be stopped.
    queued: bool = False  # It is pending only because there is no room for it yet.
    outdated: str = ""  # Why the `provider` section no longer allows this node, if so.
    details: Any = None  # The provider's own JSON; passed back to `connect`.
    # Seconds since 1970 in UTC, or 0 if not known.
    starts_at: int = 0  # When it last began to run. While it is queued, an estimate.
    expires_at: int = 0  # When the service will end it.
    # What it really is, whatever the file says by now.
    machine_type: str = ""  # As in MachineType.name.
    billing: Billing = field(default_factory=Billing)


@dataclass
class Capabilities:
    """What a provider can do. None leaves it to the SDK."""

    # By default, each is true if the class overrides the methods concerned.
    validate: Optional[bool] = None
    bootstrap: Optional[bool] = None  # `bootstrap` and `head_file`.
    prepare: Optional[bool] = None
    cleanup: Optional[bool] = None
    preview: Optional[bool] = None
    doctor: Optional[bool] = None
    find: Optional[bool] = None
    addresses: Optional[bool] = None
    stop: Optional[bool] = None  # `stop` and `start`.
    connect: Optional[bool] = None
    authorize: Optional[bool] = None
    machine_types: Optional[bool] = None
    configure: Optional[bool] = None  # `configure` and `offers`.
    desired_state: Optional[bool] = None  # `node_types`, `safe_to_scale` and `commit`.
    writable_tags: Optional[bool] = None  # `set_tags`.

    # True by default.
    launch_tokens: Optional[bool] = None  # A repeated token makes no second node.
    ids_at_launch: Optional[bool] = None  # `launch` names the nodes that it made.

    # False by default.
    external_addresses: Optional[bool] = None  # Nodes may have an `external_ip`.
    public_keys: Optional[bool] = None  # `launch` authorises LaunchRequest.public_keys.
    client_key: Optional[bool] = None  # New nodes admit only the key of `auth`.
    queues: Optional[bool] = None  # A node may be queued for hours, and then has only so much time.
    shares_hosts: Optional[bool] = None  # A node may share its host's ports and /tmp.
    self_setup: Optional[bool] = None  # Nodes set themselves up; the provider reports Tag.status.
    keep_stopped: Optional[bool] = None  # The file asks for nodes to be stopped, not terminated.
    reuses_machines: Optional[bool] = None  # A terminated node's machine and its files stay.
    shares_computer: Optional[bool] = None  # Nodes are processes on the user's own computer.

    locate: Optional[bool] = None  # By default, true if the class overrides it.
    discover: Optional[bool] = None  # By default, true if the class overrides it.
    prices: Optional[bool] = None  # By default, true if the class overrides `prices`.
    tasks: Optional[bool] = None  # By default, true if the class overrides `offers_for`.


@dataclass
class ConfigKey:
    name: str
    description: str = ""


@dataclass
class Description:
    capabilities: Capabilities = field(default_factory=Capabilities)
    #: The keys read from the `provider` section. If any are declared, others get a warning.
    config_keys: List[ConfigKey] = field(default_factory=list)
    #: The environment variables that hold or select credentials. With the files, they are what the
    #: host copies to a machine that is to act as the user, and only if the user asks for that.
    credential_variables: List[str] = field(default_factory=list)
    #: Paths on this computer, each by the variable that makes the provider read it from elsewhere.
    credential_files: Dict[str, str] = field(default_factory=dict)
    #: Why a copy of the credentials would stop working, if it would.
    credentials_expire: str = ""
    #: The variables that hold what will expire.
    expiring_variables: List[str] = field(default_factory=list)
    #: For so long after its launch, a node may be missing from `list`. `down` keeps looking.
    listing_lag_s: int = 0


@dataclass
class Cluster:
    """The cluster that an instance serves."""

    name: str = ""
    type: str = ""  # `provider.type`.
    provider: Json = field(default_factory=dict)  # The file's `provider` section.
    auth: Json = field(default_factory=dict)  # The file's `auth` section.
    state_dir: str = ""  # For this plugin's caches. May be absent, or deleted.
    node_configs: NodeConfigs = field(default_factory=dict)  # As in the file.
    runs_on: str = ""  # Where this instance runs: "client", "head" or "controller".
    file: Json = field(default_factory=dict)  # The whole file, as `validate` gets it.


@dataclass
class Problem:
    """Something wrong in a cluster file."""

    path: List[str]  # Keys and list indexes: ["provider", "worker_ips", "2"].
    message: str
    hint: str = ""
    warning: bool = False


@dataclass
class Bootstrapped:
    """The cluster file as a provider's bootstrap leaves it."""

    file: Json = field(default_factory=dict)
    due: bool = False  # With `read_only`: the bootstrap has yet to run for this file.


@dataclass
class PrepareRequest:
    node_configs: NodeConfigs = field(default_factory=dict)
    head_node_type: str = ""
    public_key: str = ""  # The OpenSSH line of the key that the client logs in with.
    read_only: bool = False  # Look up what an earlier call made; create and change nothing.


@dataclass
class CleanupRequest:
    purge: bool = False  # Also remove what `prepare` made for this cluster alone.
    #: With `desired_state`, after `scale`: only stop waiting for further nodes of these types.
    node_types: List[str] = field(default_factory=list)


@dataclass
class LaunchRequest:
    token: str = ""  # 32 hex digits. The same on every retry of this request.
    node_type: str = ""
    node_config: Json = field(default_factory=dict)  # From `prepare`, or else as in the file.
    count: int = 1  # Nodes, or groups if the type has several hosts.
    tags: Tags = field(default_factory=dict)  # Set in the call that creates the node, never later.
    public_keys: List[str] = field(default_factory=list)  # To authorise for `auth.ssh_user`.
    avoid_zones: List[str] = field(default_factory=list)  # To try last.
    headless_timeout_s: int = 0  # If not 0, end these nodes after so long without a head.


@dataclass
class Launched:
    """A launch that made at least one node. One that made none raises."""

    nodes: List[Node] = field(default_factory=list)  # Every host, with at least its id and group.
    accepted: int = 0  # Without `ids_at_launch`: how many of `count` will appear.
    #: Why there are fewer than `count`, and zones that had no capacity on the way.
    failures: List[Failure] = field(default_factory=list)


@dataclass
class TagChange:
    id: NodeId
    tags: Tags = field(default_factory=dict)  # Merged into the node's tags.


@dataclass
class Found:
    nodes: List[Node] = field(default_factory=list)
    #: `not_found`, with retry hints, for each id that is not visible yet.
    failures: Failures = field(default_factory=dict)


@dataclass
class DiscoveredCluster:
    """A cluster that is in the same place as the instance's own, or is that one."""

    name: str  # Exactly as in Tag.cluster.
    nodes: List[Node] = field(default_factory=list)  # As `list` would give them.
    #: Keys to change in the `provider` section, so that it leads to this cluster and names nothing
    #: that belongs to another. None removes one.
    provider: Json = field(default_factory=dict)
    #: Only for the types whose nodes `list` would otherwise miss.
    node_configs: NodeConfigs = field(default_factory=dict)


@dataclass
class Discovered:
    clusters: List[DiscoveredCluster] = field(default_factory=list)
    #: One for each part of the place that could not be searched.
    failures: List[Failure] = field(default_factory=list)


def group_by_cluster(nodes: List[Node], provider: Optional[Json] = None) -> List[DiscoveredCluster]:
    """One cluster for each value of Tag.cluster, less the nodes that lack it or are terminated."""
    members: Dict[str, List[Node]] = {}
    for node in nodes:
        if node.state != State.terminated and Tag.cluster in node.tags:
            members.setdefault(node.tags[Tag.cluster], []).append(node)
    return [DiscoveredCluster(name, members[name], dict(provider or {})) for name in members]


class AddressKind(str, Enum):
    internal = "internal"
    external = "external"


@dataclass
class SshEndpoint:
    """An SSH server. What is left empty comes from the file's `auth` and the node's addresses."""

    host: str = ""
    port: int = 0
    user: str = ""
    private_key: str = ""  # A path on the client.


@dataclass
class Access:
    """How to run commands on a node: through `argv` if it is given, and otherwise over SSH."""

    ssh: SshEndpoint = field(default_factory=SshEndpoint)
    #: A prefix that runs its further arguments on the node, as `env` or `kubectl exec -i POD --`
    #: do, passing standard input, output and the exit status.
    argv: List[str] = field(default_factory=list)
    terminal_argv: List[str] = field(default_factory=list)  # Used instead on a terminal, if given.
    prelude: str = ""  # Bash code to run before each command.
    #: If it has a host, `argv` runs there, over the host's own connection.
    via: SshEndpoint = field(default_factory=SshEndpoint)
    not_yet: str = ""  # Why there is no way in yet, if so. The host asks again.


@dataclass
class MachineType:
    name: str = ""
    resources: Resources = field(default_factory=dict)  # Of each host. The file's own win.
    first_host_resources: Resources = field(default_factory=dict)  # Only on host 0 of a group.
    group_size: int = 1
    labels: Tags = field(default_factory=dict)  # That Ray will give each host by itself.
    first_host_labels: Tags = field(default_factory=dict)  # Only on host 0 of a group.
    billing: Billing = field(default_factory=Billing)


@dataclass
class Product:
    """A machine to price, as a Node or a MachineType describes it."""

    machine_type: str = ""
    billing: Billing = field(default_factory=Billing)


@dataclass
class Price:
    """The list price of a machine alone, without disks, addresses or traffic."""

    per_hour: Optional[float] = None  # US dollars for each host. None if unknown, never a guess.
    reason: str = ""  # Why it is not known.
    as_of: int = 0  # When the service gave it, if that was before this call.


@dataclass
class OfferQuery:
    """Where to look for machines. The file rule `infra_parts` may give the words other meanings."""

    #: Empty for that of `zone`, or else of the `provider` section. If that names none either, the
    #: provider chooses one or several.
    region: str = ""
    zone: str = ""  # Empty for all that the `provider` section allows in the region.
    spot: bool = False


@dataclass
class Offer:
    """A machine that a task could have. Amounts and the price are of each host."""

    machine_type: str = ""  # Need not be unique. A flexible offer may have none.
    region: str = ""
    zones: List[str] = field(default_factory=list)  # Those of the query that sell it.
    spot: bool = False
    cpus: float = 0  # 0 if not known.
    memory_gib: float = 0  # 0 if not known.
    #: As task files name it: "L4", "tpu-v2-8". "*" if the provider will ask for any kind.
    accelerator: str = ""
    accelerator_count: float = 0  # 1 for a TPU, whose name gives its size.
    group_size: int = 1  # How many hosts one node has.
    #: Nodes are made to measure. The three amounts are then the most that one node can have, and 0
    #: sets no limit.
    flexible: bool = False
    by_name_only: bool = False  # Only for a task that names its `machine_type`.
    price: Price = field(default_factory=Price)
    details: str = ""  # The provider's own; passed back to `configure`.


@dataclass
class ConfigureRequest:
    """One machine, in words that every provider knows.

    What is left out stays as in the cluster's `provider` section, or is the provider's to choose.
    """

    region: str = ""
    zone: str = ""
    host: str = ""  # The address of a machine that the user has.
    machine_type: str = ""  # A name that `offers` gave.
    disk_size: int = 0  # In GB.
    #: Of a node in the same place, for its network and the like. Never for its size or price.
    neighbor: Json = field(default_factory=dict)
    #: The machine's own identity is to launch and remove the clusters whose names begin with this.
    manages: str = ""

    #: The machine is for a task. A flexible offer has the amounts and the accelerator to ask for.
    #: Without an offer, it is an on-demand machine for a controller, and the rest is empty.
    offer: Optional[Offer] = None
    #: To boot from, or a TPU's runtime version. By default, one with the accelerator's drivers.
    image: str = ""
    container_image: str = ""  # For the task to run in.
    labels: Tags = field(default_factory=dict)  # The user's own, for the machine.


@dataclass
class Configuration:
    """The parts of a cluster file whose head is that machine."""

    provider: Json = field(default_factory=dict)  # The whole section.
    auth: Json = field(default_factory=dict)  # Keys to change in that section. None removes one.
    node_config: Json = field(default_factory=dict)
    region: str = ""  # Where the machine would be, if the provider has regions.

    #: Which of the request's "disk_size", "image", "container_image" and "labels" take effect.
    #: The host takes any other for ignored, and warns or refuses.
    honored: List[str] = field(default_factory=list)
    uses_docker: bool = False  # The host is to write a `docker` section for `container_image`.
    warnings: List[str] = field(default_factory=list)  # What the user should know of this machine.


@dataclass
class DoctorRequest:
    """What `up` would ask of the provider."""

    #: One for each node type, with its `node_config` as in the file. `count` is how many the
    #: cluster starts with, which may be 0. The counts of the head's type include the head.
    launches: List[LaunchRequest] = field(default_factory=list)
    max_counts: Dict[str, int] = field(default_factory=dict)  # How many each type may grow to.
    head_node_type: str = ""
    head_manages: bool = False  # The head will launch and remove nodes with its own identity.
    #: What the head needs in order to run clusterhost: a name from `uname -m`, and a version such
    #: as "5.3". Both are empty if it will not run there.
    architecture: str = ""
    oldest_kernel: str = ""
    programs: List[str] = field(default_factory=list)  # That every node needs on its PATH.
    #: The size of each mount, by its path on the nodes. A directory's ends in a slash.
    mount_bytes: Dict[str, int] = field(default_factory=dict)


class DoctorOutcome(str, Enum):
    passed = "passed"
    failed = "failed"  # `up` is sure to fail, or the cluster not to work.
    unknown = "unknown"  # It could not be checked, or the answer proves nothing.


@dataclass
class DoctorCheck:
    name: str  # What was checked, in a word or three: "identity", "image of gpu".
    outcome: DoctorOutcome = DoctorOutcome.unknown
    message: str = ""  # What was found.
    hint: str = ""  # The remedy, unless it passed.
    quota: bool = False  # With `failed`: only for want of quota, which another machine may have.


@dataclass
class ManagedNodeType:
    """A node type that the provider's manager owns. Counts are of groups."""

    name: str
    head: bool = False
    min_workers: int = 0
    max_workers: int = 0
    group_size: int = 1
    # As in MachineType.
    resources: Resources = field(default_factory=dict)
    first_host_resources: Resources = field(default_factory=dict)
    labels: Tags = field(default_factory=dict)
    first_host_labels: Tags = field(default_factory=dict)


@dataclass
class SshCommand:
    """A script for the host to run with bash, logging in as the file's `auth` says."""

    id: NodeId  # Names the machine in messages and in proxy commands.
    endpoint: SshEndpoint
    script: str
    #: If given, the way in when `endpoint` cannot be reached directly.
    via: SshEndpoint = field(default_factory=SshEndpoint)


@dataclass
class SshResult:
    error: str = ""  # Why the script did not run to its end. Otherwise empty.
    status: int = 0
    out: str = ""
    err: str = ""
