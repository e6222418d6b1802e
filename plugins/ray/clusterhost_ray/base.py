"""What serving any of Ray's providers takes, whether it batches or not."""

import os
import sys
from contextlib import suppress
from typing import Dict, List, Optional, Set

import clusterhost_sdk as sdk

from . import store
from .bootstrap import FILL_OUT, Bootstrap
from .config import for_host, for_ray, node_config
from .driver import Driver, ProviderFailed
from .jobs import Job
from .settings import Settings, digest


class BaseAdapter(sdk.Provider):
    def __init__(self, context: sdk.Context) -> None:
        super().__init__(context)
        self.settings = Settings(self.cluster)
        self.driver = Driver(self.settings)
        self.bootstrapper = Bootstrap(self.settings, self.driver)
        self._constructed_with: Optional[sdk.Json] = None
        self._said: Set[str] = set()
        if self.settings.on_head:
            self._pose_as_rays_monitor()

    def _pose_as_rays_monitor(self) -> None:
        """Providers tell that they are on the head by this argument, and may read its file."""
        path = self.settings.state_dir(self.cluster.provider) / "ray_bootstrap_config.yaml"
        store.save(path, self.bootstrapper.written)
        sys.argv.append(f"--autoscaling-config={path}")

    def say_once(self, level: sdk.Level, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            self.context.log(level, message)

    def construct(self) -> None:
        """As late and as seldom as can be, since a constructor may do anything."""
        section = self.bootstrapper.config()["provider"]
        if self._constructed_with == section:
            return
        for name, value in self.bootstrapper.class_changes().items():
            setattr(self.driver.load(), name, value)
        try:
            self.driver.construct(section)
        except ProviderFailed as error:
            if not isinstance(error.cause, ImportError) and self.bootstrapper.is_due():
                error.failure.hint = (
                    "it may need what its bootstrap_config adds, and only `up` runs that; if it is "
                    "harmless, set provider.bootstrap_creates_nothing: true"
                )
            raise
        self._constructed_with = section

    def _run_bootstrap(self) -> None:
        self.bootstrapper.run()
        if self.bootstrapper.class_changes():  # A constructor that has run did not see them.
            self._constructed_with = None

    def bootstrap(self, read_only: bool) -> sdk.Bootstrapped:
        if not read_only:
            self.driver.require_servable()
        if self.bootstrapper.is_due():
            if self.settings.bootstrap_creates_nothing or not read_only:
                self._run_bootstrap()
        file = for_host(self.bootstrapper.config(), self.cluster.file)
        return sdk.Bootstrapped(file, self.bootstrapper.is_due())

    def prepare(self, request: sdk.PrepareRequest) -> sdk.NodeConfigs:
        self.driver.require_servable()
        if not request.read_only and self.bootstrapper.is_due():
            self._run_bootstrap()
        config = self.bootstrapper.config()
        return {name: node_config(config, name) for name in config["available_node_types"]}

    def head_file(self, file: sdk.Json) -> sdk.Json:
        config, bootstrapped = for_ray(file), self.bootstrapper.config()
        config["provider"] = bootstrapped["provider"]
        for name, node_type in config["available_node_types"].items():
            node_type["node_config"] = node_config(bootstrapped, name)
        if self.driver.overrides("prepare_for_head_node"):
            self.construct()
            given, provider = config, self.driver.provider
            config = self.driver.promptly(
                "prepared the head's file",
                lambda: self.driver.rewrite(provider, "prepare_for_head_node", given),
            )
        return for_host(config, file)

    def preview(self, launches: List[sdk.LaunchRequest]) -> List[str]:
        self.driver.require_servable()
        return []

    def machine_types(self, node_configs: sdk.NodeConfigs) -> Dict[str, sdk.MachineType]:
        if not self.driver.overrides(FILL_OUT):
            return {}
        filled = self.driver.promptly(
            "told the machines' resources",
            lambda: self.driver.rewrite(self.driver.load(), FILL_OUT, self.bootstrapper.written),
        )
        return {
            name: sdk.MachineType(resources=node_type["resources"])
            for name, node_type in filled["available_node_types"].items()
            if name in node_configs and node_type.get("resources")
        }

    def create(self, request: sdk.LaunchRequest) -> object:
        """Calls the provider as Ray's launcher does for a head, and its autoscaler for workers."""
        config = self.bootstrapper.config()
        # By this tag providers choose a stopped node to revive.
        tags = {"ray-launch-config": digest(request.node_config), **request.tags}
        machine = request.node_config
        if tags.get(sdk.Tag.kind) == "head":
            machine = {**(config.get("head_node") or {}), **machine}
            return self.driver.call("create_node", machine, tags, request.count)
        node_type = config["available_node_types"].get(request.node_type, {})
        resources, labels = node_type.get("resources", {}), node_type.get("labels", {})
        for method, more in (
            ("create_node_with_resources_and_labels", [resources, labels]),
            ("create_node_with_resources", [resources]),  # Its name before Ray 2.7.
        ):
            if self.driver.overrides(method):
                return self.driver.call(method, machine, tags, request.count, *more)
        return self.driver.call("create_node", machine, tags, request.count)

    def finish(self) -> None:
        """What must be seen through, although the host has gone."""
        Job.finish_all()

    def close(self) -> None:
        """Ends the process without the finalizers and `atexit` hooks, which may delete nodes."""
        try:
            self.finish()
            with suppress(OSError, ValueError):
                sys.stdout.flush()
        finally:
            os._exit(0)
