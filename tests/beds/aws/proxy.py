"""Stands between clients and moto: it behaves as AWS does where moto does not, and adds faults.

Requests reach moto byte for byte, so moto checks their signatures.
"""
import base64
import collections
import dataclasses
import http.server
import json
import re
import subprocess
import tempfile
import threading
import xml.etree.ElementTree as ET

from beds.aws import prices, rights
from beds.aws.catalogue import SAMPLE, objection, quota_of, vcpus_of
from beds.aws.machines import public_address
from beds.aws.protocol import Handler, Refusal, reply
from beds.aws.tools import REGION, ask_moto, parse, post_to_moto, trusted_headers

DEFAULT_IMAGES = {"x86_64": "ami-000000000000000d1", "arm64": "ami-000000000000000d2"}
CONDA_IMAGE = "ami-000000000000000c0"
IMAGE_PARAMETER = re.compile(r"/aws/service/deeplearning/ami/(\w+)/base-oss-nvidia-driver-gpu-.*")


@dataclasses.dataclass
class Instance:
    address: str
    groups: list
    profile: str
    spot: str
    """The type of its spot request, if it has one."""
    protected: bool
    unseen: int
    """How many more calls will deny that it exists."""
    state: str = "running"
    listed: bool = True
    kind: str = "m5.large"
    tags: dict = dataclasses.field(default_factory=dict)
    reason: str = ""
    """Why EC2 itself has stopped or terminated it."""
    request_unseen: int = 0
    """How many more calls will deny that its spot request exists."""
    region: str = REGION


class Proxy:
    def __init__(self, metadata, rights_of):
        self.metadata, self.rights_of = metadata, rights_of
        self.rights_depend_on_tags = False
        self.machines = None
        self.zones = {}
        """Of each subnet."""
        self.calls, self.instances, self.crashes = [], {}, []
        self.principals = {}
        """The user or role behind each access key, as "user/NAME" or "role/NAME"."""
        self.tunnels = []
        """The hosts that clients asked for, who took this for their HTTPS proxy."""
        self.templates = {}
        """By name: what each launch template adds to a request."""
        self.default_images = dict(DEFAULT_IMAGES)
        self.withdrawn_images = set()

        self.expired = set()
        """Access keys."""
        self.lag = 0
        """For how many calls a new instance does not exist."""
        self.listings_lag = False
        """No listing shows a new instance until it has been stopped or terminated."""
        self.slow_to_start = False
        """Instances that are launched or started stay pending until `finish_starting`."""
        self.room = {}
        """How many more instances a zone takes. No limit if it is not here."""
        self.full_regions = set()
        """No zone of these takes an instance."""
        self.spot_lag = 0
        """For how many calls a new spot request does not exist."""
        self.lag_for_roles = collections.Counter()
        """By action: how many look-ups by an instance miss the groups or profiles that exist."""
        self.quotas = {}
        """vCPUs, by the quota's code. No limit if it is not here."""
        self.homes = {}
        """The zone of each placement group that is in use, and of each capacity reservation."""
        self.barred_keys = set()
        """KMS keys that kill the instance whose disk they are to encrypt."""
        self.most_per_launch = None
        self.page_size = None
        self.after_call = lambda call: None

        self._faults = collections.defaultdict(collections.deque)
        self._launches, self.key_pairs, self._cancelled = {}, {}, set()
        self._lock = threading.Lock()
        self._servers = []
        self._closing = threading.Event()

    def listen(self, address):
        server = http.server.ThreadingHTTPServer((address, 0), Handler, bind_and_activate=False)
        server.request_queue_size = 64
        server.proxy = self
        server.server_bind()
        server.server_activate()
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        self._servers.append(server)
        return f"http://{address}:{server.server_port}"

    def close(self):
        self._closing.set()
        for server in self._servers:
            server.shutdown()
            server.server_close()
        with self._lock:
            self.machines = None
        assert not self.crashes, self.crashes[0]

    def refuse(self, action, code, message="Refused by the bed.", status=400, times=1):
        self._faults[action].extend([Refusal(code, message, status)] * times)

    def throttle(self, action, times=1):
        self.refuse(action, "RequestLimitExceeded", "Request limit exceeded.", 503, times)

    def lose_reply(self, action):
        """The next such call takes effect, but only half of its answer arrives."""
        self._faults[action].append("lose")

    def withhold_reply(self, action):
        """The next such call takes effect, and is never answered."""
        self._faults[action].append("withhold")

    def finish_starting(self):
        self.slow_to_start = False
        for instance in list(self.instances.values()):
            if instance.state == "pending":
                instance.state = "running"

    def answer_with(self, action, body, times=1):
        self._faults[action].extend([body] * times)

    def unused_faults(self):
        return {action: len(faults) for action, faults in self._faults.items() if faults}

    def called(self, action):
        return [call for call in self.calls if call.action == action]

    def serve(self, call):
        """Returns the status, the body, and whether to cut the body short."""
        with self._lock:
            self.calls.append(call)
            faults = self._faults[call.action]
            fault = faults.popleft() if faults else None
            try:
                if isinstance(fault, Refusal):
                    raise fault
                if isinstance(fault, bytes):
                    return 200, fault, False
                self._admit(call)
                body = getattr(self, call.action, self._forward)(call)
            except Refusal as refusal:
                call.error = refusal.code
                return refusal.status, refusal.body(call.service, f"req-{len(self.calls)}"), False
            finally:
                self.after_call(call)
        if fault == "withhold":
            self._closing.wait()
        return 200, body, fault is not None

    def _admit(self, call):
        if call.key in self.expired:
            code = "RequestExpired" if call.service == "ec2" else "ExpiredToken"
            raise Refusal(code, "Request has expired.")
        held = self.rights_of(self.principals[call.key]) if call.key in self.principals else "*"
        whole = dataclasses.replace(call, params=self._with_template(call.params))
        for need in rights.needs(whole, self._known_tags):
            if rights.gives(held, need):
                continue
            message = f"You are not authorized to perform: {need.action} on {need.resource}"
            if need.action == "ssm:GetParameters":
                raise Refusal("SsmAccessDenied", message)
            code = {"ec2": "UnauthorizedOperation", "iam": "AccessDenied", "sts": "AccessDenied"}
            raise Refusal(code.get(call.service, "AccessDeniedException"), message, 403)

    def _known_tags(self, instance_id):
        instance = self.instances.get(instance_id)
        return instance.tags if instance and instance.unseen <= 0 else {}

    def _with_template(self, params):
        return {**self.templates.get(params.get("LaunchTemplate.LaunchTemplateName"), {}), **params}

    def _lags(self, call):
        if not self.principals.get(call.key, "").startswith("role/"):
            return False
        self.lag_for_roles[call.action] -= 1
        return self.lag_for_roles[call.action] >= 0

    def _forward(self, call, **overrides):
        headers = {**call.headers, "X-Bed-Params": json.dumps(overrides)}
        if "/us-gov-" in headers.get("Authorization", ""):  # moto has no users in that partition.
            headers["X-Bed-Trusted"] = "1"
        status, body = post_to_moto("/", call.body, headers)
        if status == 200:
            return body
        assert status != 500, f"moto failed on {call}"
        if body.startswith(b"{"):
            raise Refusal(json.loads(body)["__type"], json.loads(body).get("message"), status)
        root = parse(body)
        raise Refusal(root.findtext(".//Code"), root.findtext(".//Message"), status)

    def _hidden(self, instance_id):
        instance = self.instances[instance_id]
        instance.unseen -= 1
        return instance.unseen >= 0

    def _existing(self, call, prefix):
        """The instances that a call names. One unknown id fails it for all."""
        ids = call.values(prefix)
        assert len(ids) <= 1000
        unknown = [i for i in ids if i not in self.instances or self._hidden(i)]
        if unknown and self.rights_depend_on_tags:
            raise Refusal("UnauthorizedOperation", "You are not authorized to do this.", 403)
        if unknown:
            message = f"The instance IDs '{', '.join(unknown)}' do not exist"
            raise Refusal("InvalidInstanceID.NotFound", message)
        return ids

    def _amend(self, element):
        instance_id = element.findtext("instanceId")
        for parent in list(element.iter()):
            for tag in ("ipAddress", "dnsName", "association", "spotInstanceRequestId"):
                for invented in parent.findall(tag):
                    parent.remove(invented)
        instance = self.instances[instance_id]
        if instance.state == "running":
            ET.SubElement(element, "ipAddress").text = public_address(instance.address)
        if instance.state == "pending":
            element.find("instanceState/code").text = "0"
            element.find("instanceState/name").text = "pending"
        if instance.reason:
            element.find("stateReason/code").text = instance.reason.partition(":")[0]
            element.find("stateReason/message").text = instance.reason
        if instance.spot:
            ET.SubElement(element, "spotInstanceRequestId").text = f"sir-{instance_id[2:]}"

    def _change(self, call, ids, state):
        for i in ids:
            if self.instances[i].state == "terminated" != state:
                message = f"The instance '{i}' is not in a state from which it can be changed."
                raise Refusal("IncorrectInstanceState", message)
        body = self._forward(call)
        for i in ids:
            slow = self.slow_to_start and state == "running" != self.instances[i].state
            self.instances[i].state = "pending" if slow else state
            self.instances[i].listed = True
            if self.machines:
                (self.machines.start if state == "running" else self.machines.stop)(i)
        return body

    def _zone_of(self, params):
        """None if a launch template places the instance."""
        return self.zones.get(params.get("SubnetId") or params.get("NetworkInterface.1.SubnetId"))

    def _check_launch(self, call, zone):
        params = call.params
        if len(base64.b64decode(params.get("UserData", ""))) > 16384:
            raise Refusal("InvalidParameterValue", "User data is limited to 16384 bytes")
        if params.get("ImageId") in self.withdrawn_images:
            raise Refusal("InvalidAMIID.Unavailable", "The image id is no longer available")
        if refusal := objection(params, call.region, zone):
            raise Refusal(*refusal)
        address = params.get("PrivateIpAddress")
        if any(i.address == address and i.state != "terminated" for i in self.instances.values()):
            raise Refusal("InvalidIPAddress.InUse", f"Address {address} is in use.")
        whole = self._with_template(params)
        if self.homes.get(group := whole.get("Placement.GroupName"), zone) != zone:
            message = f"The placement group '{group}' is in use in another availability zone."
            raise Refusal("InvalidPlacementGroup.InUse", message)
        target = "CapacityReservationSpecification.CapacityReservationTarget.CapacityReservationId"
        if self.homes.get(whole.get(target), zone) != zone:
            message = "Capacity Reservation's attribute does not match with requested instance."
            raise Refusal("InvalidParameterValue", message)

    def _check_quota(self, more):
        """`more` holds the type and the market of each instance that is to run."""
        live = [(i.kind, i.spot) for i in self.instances.values()
                if i.state in ("pending", "running")]
        for code in {quota_of(*each) for each in more} & set(self.quotas):
            used = sum(vcpus_of(kind) for kind, spot in live + more if quota_of(kind, spot) == code)
            if used > self.quotas[code]:
                raise Refusal("VcpuLimitExceeded", "You have requested more vCPU capacity than "
                              f"your current vCPU limit of {self.quotas[code]} allows.")

    def _resolved_image(self, params):
        """What overrides the request's ImageId."""
        name = rights.image_parameter(params)
        return {"ImageId": self.default_images[IMAGE_PARAMETER.fullmatch(name)[1]]} if name else {}

    def _end(self, instance_id, state, reason):
        action = {"terminated": "TerminateInstances", "stopped": "StopInstances"}[state]
        ask_moto("ec2", action, self.instances[instance_id].region, **{"InstanceId.1": instance_id})
        self.instances[instance_id].state, self.instances[instance_id].reason = state, reason
        if self.machines and instance_id in self.machines.hosts:
            self.machines.stop(instance_id)

    def reclaim(self, instance_id):
        """Takes a spot instance away."""
        self._end(instance_id, "terminated", "Server.SpotInstanceTermination: no capacity")

    def interrupt(self, instance_id):
        """Stops the instance of a persistent spot request. Only EC2 can start it again."""
        self._end(instance_id, "stopped", "Server.SpotInstanceShutdown: no capacity")

    def leaked_spot_requests(self):
        return [
            i for i, instance in self.instances.items()
            if instance.spot == "persistent" and f"sir-{i[2:]}" not in self._cancelled
        ]

    # The actions that need more than forwarding, by their names.

    def DryRun(self, call):
        self._check_launch(call, self._zone_of(call.params))
        return self._forward(call, **self._resolved_image(call.params))

    def RunInstances(self, call):
        params = call.params
        zone = self._zone_of(params)
        token = (zone, params["ClientToken"])  # EC2's idempotency is zonal.
        assert len(params["ClientToken"]) <= 64
        if token in self._launches:
            earlier, body = self._launches[token]
            if earlier != params:
                raise Refusal("IdempotentParameterMismatch", "The parameters have changed.")
            return body
        user_data = base64.b64decode(params.get("UserData", ""))
        self._check_launch(call, zone)
        wanted = int(params["MaxCount"])
        count = min(wanted, self.room.get(zone, wanted), self.most_per_launch or wanted)
        if count < int(params["MinCount"]) or call.region in self.full_regions:
            message = f"We currently do not have sufficient capacity in {zone}."
            raise Refusal("InsufficientInstanceCapacity", message, 500)

        spot = params.get("InstanceMarketOptions.MarketType") and params.get(
            "InstanceMarketOptions.SpotOptions.SpotInstanceType", "one-time"
        )
        kind = self._with_template(params).get("InstanceType", "m1.small")
        self._check_quota([(kind, spot)] * count)

        root = parse(self._forward(call, MinCount=count, **self._resolved_image(params)))
        if zone in self.room:
            self.room[zone] -= count
        for element in root.findall("instancesSet/item"):
            instance_id, address = map(element.findtext, ("instanceId", "privateIpAddress"))
            self.instances[instance_id] = Instance(
                address, call.values("SecurityGroupId"), rights.profile_of(params), spot,
                params.get("DisableApiTermination") == "true", self.lag,
                "pending" if self.slow_to_start else "running", not self.listings_lag, kind,
                rights.new_tags(params).get("instance", {}), request_unseen=self.spot_lag,
                region=call.region,
            )
            self._amend(element)
            if params.get("BlockDeviceMapping.1.Ebs.KmsKeyId") in self.barred_keys:
                self._end(instance_id, "terminated", "Client.InternalError: Client error on launch")
            elif self.machines:
                key = self.key_pairs.get(element.findtext("keyName"))
                self.machines.create(instance_id, address, key, user_data)
        self._launches[token] = (params, ET.tostring(root))
        return ET.tostring(root)

    def DescribeInstances(self, call):
        if len([name for name in call.params if ".Value." in name]) > 200:
            raise Refusal("FilterLimitExceeded", "The maximum number of filter values is 200")
        named = self._existing(call, "InstanceId")
        paging = {"MaxResults": self.page_size} if self.page_size and not named else {}
        root = parse(self._forward(call, **paging))
        for instances in root.findall("reservationSet/item/instancesSet"):
            for element in list(instances):
                i = element.findtext("instanceId")
                if not self.instances[i].listed or (not named and self._hidden(i)):
                    instances.remove(element)
                else:
                    self._amend(element)
        return ET.tostring(root)

    def CreateTags(self, call):
        for i in self._existing(call, "ResourceId"):
            self.instances[i].tags.update(rights.tags_in(call.params, "Tag"))
        return self._forward(call)

    def TerminateInstances(self, call):
        ids = self._existing(call, "InstanceId")
        for i in ids:
            if self.instances[i].protected:
                message = f"The instance '{i}' may not be terminated."
                raise Refusal("OperationNotPermitted", message)
        return self._change(call, ids, "terminated")

    def StopInstances(self, call):
        ids = self._existing(call, "InstanceId")
        for i in ids:
            if self.instances[i].spot:
                raise Refusal("UnsupportedOperation", f"You can't stop the Spot Instance '{i}'.")
            if self.instances[i].state == "pending":
                message = f"The instance '{i}' is not in a state from which it can be stopped."
                raise Refusal("IncorrectInstanceState", message)
        return self._change(call, ids, "stopped")

    def StartInstances(self, call):
        ids = self._existing(call, "InstanceId")
        stopped = {i: self.instances[i] for i in ids if self.instances[i].state == "stopped"}
        for i, instance in stopped.items():
            if instance.spot:
                raise Refusal("IncorrectSpotRequestState", (
                    f"You can't start the Spot Instance '{i}' because the associated Spot Instance "
                    "request is not in an appropriate state to support start."))
        self._check_quota([(instance.kind, "") for instance in stopped.values()])
        return self._change(call, ids, "running")

    def _request_exists(self, request):
        instance = self.instances["i-" + request[4:]]
        instance.request_unseen -= 1
        return instance.request_unseen < 0

    def DescribeSpotInstanceRequests(self, call):
        requests = "".join(
            f"<item><spotInstanceRequestId>{request}</spotInstanceRequestId>"
            f"<type>{self.instances['i-' + request[4:]].spot}</type></item>"
            for request in call.values("Filter.1.Value") if self._request_exists(request)
        )
        return reply(call, f"<spotInstanceRequestSet>{requests}</spotInstanceRequestSet>")

    def CancelSpotInstanceRequests(self, call):
        requests = call.values("SpotInstanceRequestId")
        if unknown := [request for request in requests if not self._request_exists(request)]:
            message = f"The spot instance request ID '{unknown[0]}' does not exist"
            raise Refusal("InvalidSpotInstanceRequestID.NotFound", message)
        for request in requests:
            if self.instances["i-" + request[4:]].state != "terminated":
                self._cancelled.add(request)
        return reply(call, "")

    def DescribeImages(self, call):
        """A public image is deprecated after two years, and a search then leaves it out."""
        root = parse(self._forward(call))
        shows_old = call.params.get("IncludeDeprecated") == "true" or call.values("ImageId")
        for hidden in self.withdrawn_images | (set() if shows_old else {CONDA_IMAGE}):
            for image in root.findall(f"imagesSet/item[imageId='{hidden}']"):
                root.find("imagesSet").remove(image)
        return ET.tostring(root)

    def DescribeInstanceTypes(self, call):
        if call.values("Filter") or call.values("InstanceType"):
            return self._forward(call)
        return self._forward(call, InstanceTypes=SAMPLE)

    def DescribeInstanceTypeOfferings(self, call):
        if call.values("Filter"):
            return self._forward(call)
        return self._forward(call, Filters=[{"Name": "instance-type", "Values": SAMPLE}])

    def DescribeSecurityGroups(self, call):
        return reply(call, "<securityGroupInfo/>") if self._lags(call) else self._forward(call)

    def GetInstanceProfile(self, call):
        if self._lags(call):
            raise Refusal("NoSuchEntity", "Instance Profile cannot be found.", 404)
        return self._forward(call)

    def SimulatePrincipalPolicy(self, call):
        principal = call.params["PolicySourceArn"].rpartition(":")[2]
        if not principal.startswith(("user/", "role/")):
            raise Refusal("InvalidInput", "Invalid Entity Arn")
        return reply(call, rights.simulate(call, self.rights_of(principal)))

    def RemoveRoleFromInstanceProfile(self, call):
        """moto crashes if the profile lacks the role."""
        name = call.params["InstanceProfileName"]
        for profile in ask_moto("iam", "ListInstanceProfiles").iterfind(".//InstanceProfiles/*"):
            if profile.findtext("InstanceProfileName") == name and profile.find("Roles/*") is None:
                raise Refusal("NoSuchEntity", f"The role is not in the profile {name}.", 404)
        return self._forward(call)

    def GetServiceQuota(self, call):
        limit = self.quotas.get(call.params["QuotaCode"], 100000)
        return json.dumps({"Quota": {**call.params, "Value": float(limit)}}).encode()

    def GetProducts(self, call):
        return json.dumps(prices.get_products(call)).encode()

    def DescribeSpotPriceHistory(self, call):
        return reply(call, prices.spot_history(call))

    def DeleteSecurityGroup(self, call):
        group = call.params["GroupId"]
        if any(group in i.groups and i.state != "terminated" for i in self.instances.values()):
            raise Refusal("DependencyViolation", f"resource {group} has a dependent object")
        return self._forward(call)

    def ImportKeyPair(self, call):
        body = self._forward(call)
        key = base64.b64decode(call.params["PublicKeyMaterial"]).decode()
        self.key_pairs[call.params["KeyName"]] = key
        return body

    def CreateKeyPair(self, call):
        body = self._forward(call)
        with tempfile.NamedTemporaryFile("w") as private:
            print(parse(body).findtext("keyMaterial"), file=private, flush=True)
            key = subprocess.check_output(["ssh-keygen", "-yf", private.name], text=True)
        self.key_pairs[call.params["KeyName"]] = key.strip()
        return body

    def GetParameter(self, call):
        try:
            return self._forward(call)
        except Refusal as refusal:
            public = IMAGE_PARAMETER.fullmatch(call.params["Name"])
            if refusal.code != "ParameterNotFound" or not public:
                raise
            return json.dumps({"Parameter": {"Value": self.default_images[public[1]]}}).encode()

    def AssumeRoleWithWebIdentity(self, call):
        assert not call.key, "this call is not signed"
        return self._forward(dataclasses.replace(call, headers=trusted_headers("sts")))
