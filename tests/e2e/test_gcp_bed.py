"""The fake itself, as Google's own client finds it."""
import json
import urllib.error
import urllib.request

import pytest

from beds.gcp.fixtures import cloud_fixture  # noqa: F401
from beds.gcp.rules import PROJECT, ZONES


def test_googles_client_runs_the_life_cycle(cloud):
    cloud.capacity[ZONES[1]] = 0
    assert cloud.google("life_cycle", ZONES[0], ZONES[1]) == {
        "insert": "ok",
        "insert again with the same id": "ok",
        "insert again": 409,
        "insert a dotted label": 400,
        "insert a short machine type": 400,
        "insert in an empty zone": "ZONE_RESOURCE_POOL_EXHAUSTED",
        "label": "ok",
        "label with a stale fingerprint": 412,
        "stop": "ok",
        "stopped": "TERMINATED",
        "start": "ok",
        "started": ["RUNNING", {"team": "b"}],
        "create": "ok",
        "create again": 409,
        "create in an empty zone": 8,
        "patch": "ok",
        "stop a slice": 400,
        "slice": ["READY", 2, {"team": "b"}],
        "listed": ["vm-0", "vm-1", "vm-2"],
        "delete": "ok",
        "delete again": 404,
        "delete the slice": "ok",
        "account": f"witness@{PROJECT}.iam.gserviceaccount.com",
        "write a stale policy": 409,
    }
    assert not cloud.machines()
    assert cloud.identity.grants == ["key"]
    assert any("pageToken" in call.arguments for call in cloud.calls("aggregatedList"))


def test_what_the_discovery_documents_forbid_is_refused(cloud):
    url = f"{cloud.url}/compute/v1/projects/{PROJECT}/zones/{ZONES[0]}/instances"
    for query, body, complaint in [
        ("", {"name": "a", "machinetype": "x"}, 'unknown name "machinetype"'),
        ("", {"name": "a", "scheduling": [{"preemptible": True}]}, "not of type object"),
        ("", {"name": "a", "scheduling": {"provisioningModel": "CHEAP"}}, "is not one of"),
        ("", {"name": "Front.cpu"}, "does not match"),
        ("", {}, "name is required"),
        ("?request_id=1", {"name": "a"}, "unknown or repeated parameter"),
    ]:
        with pytest.raises(urllib.error.HTTPError, match="400"):
            urllib.request.urlopen(url + query, json.dumps(body).encode())
        assert complaint in cloud.violations.pop()
