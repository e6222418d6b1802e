"""As decide.cpp, with Ray's ResourceDemandScheduler. Runs on a Python that has Ray."""
import json
import logging
import sys
import time

from ray.autoscaler._private.node_provider_availability_tracker import NodeAvailabilitySummary
from ray.autoscaler._private.resource_demand_scheduler import ResourceDemandScheduler


class Provider:
    def __init__(self, nodes):
        self.nodes = nodes

    def node_tags(self, index):
        kind = self.nodes[index]["type"]
        return {"ray-user-node-type": kind, "ray-node-type": "head" if kind == "head" else "worker"}

    def internal_ip(self, index):
        return index


logging.disable()
for line in sys.stdin:
    given = json.loads(line)
    nodes = given["nodes"]
    scheduler = ResourceDemandScheduler(
        Provider(nodes), given["types"], given["max_workers"], "head", given["upscaling_speed"])
    free = {index: node["free"] for index, node in enumerate(nodes)}
    start = time.monotonic()
    launches, _ = scheduler.get_nodes_to_launch(
        list(free), {}, given["demand"], free, [], {}, [], NodeAvailabilitySummary({}))
    print(json.dumps({"launches": launches, "seconds": time.monotonic() - start}))
