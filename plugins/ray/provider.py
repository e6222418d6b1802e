#!/usr/bin/env python3
# mypy: no-warn-return-any
"""The bridge to Ray's Python node providers.

This process answers what needs no Ray. All else goes to `clusterhost_ray.adapter`, which runs in
the user's own Python.
"""

from typing import Dict, List, Optional

import clusterhost_sdk as sdk
from clusterhost_ray.settings import Settings
from clusterhost_ray.user_python import UserPython


class Bridge(sdk.Provider):
    def __init__(self, context: sdk.Context) -> None:
        super().__init__(context)
        self.settings = Settings(self.cluster)
        self.python = UserPython(context)

    def describe(self) -> sdk.Description:
        batches = self.settings.batches
        return sdk.Description(
            sdk.Capabilities(
                launch_tokens=False,
                ids_at_launch=not batches,
                writable_tags=not batches,
                addresses=not batches,
                external_addresses=not batches,
                desired_state=batches,
                self_setup=batches,
                client_key=self.settings.copies_key,
                reuses_machines=self.settings.reuses_machines,
            ),
            listing_lag_s=self.settings.declared_lag_s(),
        )

    def validate(self, file: sdk.Json) -> List[sdk.Problem]:
        return self.settings.problems()

    def bootstrap(self, read_only: bool) -> sdk.Bootstrapped:
        return self.python.call("bootstrap", {"read_only": read_only})

    def head_file(self, file: sdk.Json) -> sdk.Json:
        return self.python.call("head_file", {"file": file})["file"]

    def prepare(self, request: sdk.PrepareRequest) -> sdk.NodeConfigs:
        return self.python.call("prepare", request)["node_configs"]

    def preview(self, launches: List[sdk.LaunchRequest]) -> List[str]:
        return self.python.call("preview", {"launches": launches})["warnings"]

    def doctor(self, request: sdk.DoctorRequest) -> List[sdk.DoctorCheck]:
        message = ("Ray's providers cannot be asked whether a launch would work, so permissions, "
                   "quota and the machines themselves were not checked")
        return [sdk.DoctorCheck("launch", sdk.DoctorOutcome.unknown, message)]

    def machine_types(self, node_configs: sdk.NodeConfigs) -> Dict[str, sdk.MachineType]:
        return self.python.call("machine_types", {"node_configs": node_configs})["machine_types"]

    def list(self, filter: sdk.Tags) -> List[sdk.Node]:
        return self.python.call("list", {"filter": filter})["nodes"]

    def addresses(self, ids: List[sdk.NodeId], kind: sdk.AddressKind) -> Dict[sdk.NodeId, str]:
        return self.python.call("addresses", {"ids": ids, "kind": kind})["addresses"]

    def launch(self, request: sdk.LaunchRequest) -> sdk.Launched:
        return self.python.call("launch", request)

    def set_tags(self, changes: List[sdk.TagChange]) -> Optional[sdk.Failures]:
        return self.python.call("set_tags", {"changes": changes})["failures"]

    def terminate(self, ids: List[sdk.NodeId]) -> Optional[sdk.Failures]:
        return self.python.call("terminate", {"ids": ids})["failures"]

    def cleanup(self, request: sdk.CleanupRequest) -> None:
        self.python.call("cleanup", request)

    def node_types(self) -> List[sdk.ManagedNodeType]:
        return []  # Ray's providers have none of their own, so the file's stay.

    def safe_to_scale(self) -> bool:
        return self.python.call("safe_to_scale", {})["safe"]

    def commit(self) -> None:
        self.python.call("commit", {})

    def close(self) -> None:
        self.python.close()


if __name__ == "__main__":
    sdk.serve(Bridge)
