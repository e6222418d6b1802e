"""The project's networks, subnets and firewall rules."""
import ipaddress
import re

from beds.gcp.rules import PROJECT, REGION, ApiError, check_name, invalid, lookup

LINK = "https://www.googleapis.com/compute/v1/"
HOME = f"projects/{PROJECT}"


def path_of(url):
    """Compute Engine takes a URL whole, from "projects/", or from within the project."""
    path = re.sub("^https://[^/]+/compute/v1/", "", url)
    return path if path.startswith("projects/") else f"{HOME}/{path}"


class Network:
    def __init__(self, net):
        self.range = f"{net}.0.0/16"
        self.subnets, self.firewalls = {}, {}
        for name in ("a-proxies", "b-proxies"):
            self.add_subnet(name, "default")["purpose"] = "REGIONAL_MANAGED_PROXY"
        self.add_subnet("default", "default")
        self.allow("default-allow-icmp", "default", "0.0.0.0/0", {"IPProtocol": "icmp"})
        everything = {"IPProtocol": "tcp", "ports": ["0-65535"]}
        self.allow("default-allow-internal", "default", "10.0.0.0/9", everything)
        self.allow("default-allow-ssh", "default", "0.0.0.0/0")

    def add_subnet(self, name, network, project=PROJECT):
        path = f"projects/{project}/regions/{REGION}/subnetworks/{name}"
        self.subnets[path] = {
            "name": name,
            "selfLink": LINK + path,
            "network": f"{LINK}projects/{project}/global/networks/{network}",
            "ipCidrRange": self.range,
            "purpose": "PRIVATE",
        }
        return self.subnets[path]

    def allow(self, name, network, source, traffic=None, **fields):
        rule = {"name": name, "network": f"global/networks/{network}", "sourceRanges": [source]}
        rule["allowed"] = [traffic or {"IPProtocol": "tcp", "ports": ["22"]}]
        self.store(self.complete({**rule, **fields}))

    def complete(self, rule):
        """Checks a firewall rule, and adds its defaults."""
        for name in [rule["name"], *rule.get("targetTags", []), *rule.get("sourceTags", [])]:
            check_name(name)
        network = LINK + path_of(rule["network"])
        if all(subnet["network"] != network for subnet in self.subnets.values()):
            raise ApiError(404, "notFound", f"The resource '{network}' was not found")
        return {"priority": 1000, "direction": "INGRESS", **rule, "network": network}

    def store(self, rule):
        self.firewalls[f"{HOME}/global/firewalls/{rule['name']}"] = rule

    def forget(self, name):
        del self.firewalls[f"{HOME}/global/firewalls/{name}"]

    def subnet_for(self, network, subnet):
        """Checks an interface, and returns its subnet."""
        network = network and LINK + path_of(network)
        found = lookup(self.subnets, path_of(subnet or f"regions/{REGION}/subnetworks/default"))
        if found["purpose"] != "PRIVATE" or network not in (None, found["network"]):
            raise invalid(f"The subnetwork {found['name']} cannot hold VMs of this network")
        return found

    def admits_ssh(self, subnet, tags):
        """Whether any rule lets SSH in from the internet."""
        return any(
            rule["network"] == subnet["network"]
            and not rule.get("disabled")
            and ("targetTags" not in rule or set(rule["targetTags"]) & set(tags))
            and {"IPProtocol": "tcp", "ports": ["22"]} in rule.get("allowed", [])
            and any(
                not ipaddress.ip_network(source).subnet_of(ipaddress.ip_network("10.0.0.0/8"))
                for source in rule.get("sourceRanges", [])
            )
            for rule in self.firewalls.values()
        )
