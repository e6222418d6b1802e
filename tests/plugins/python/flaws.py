#!/usr/bin/env python3
"""The "mock" plugin in Python. MOCK_FLAW=NAME breaks one rule of the contract, as in flaws.cpp."""
import copy
import os
import signal
import time
from contextlib import suppress
from dataclasses import replace

import clusterhost_sdk as sdk
from clusterhost_sdk import Code, Error, Failure, Tag, program
from services import sound_provider

FLAW = os.environ.get("MOCK_FLAW")
seen = []


def unique():
    return os.urandom(8).hex()


def refuse(code):
    raise Error(code, "no")


def every_id(sound):
    return [node.id for node in sound.list({})]


def each(items, **fields):
    return [replace(item, **fields) for item in items]


def each_value(items, **fields):
    return {key: replace(item, **fields) for key, item in items.items()}


def retagged(nodes, tags):
    return [replace(node, tags={**node.tags, **tags}) for node in nodes]


def by_name(sound, filter, same):
    """The nodes for which `same` holds between their cluster's name and the one asked for."""
    wanted = filter.pop(Tag.cluster)
    return [node for node in sound.list(filter) if same(node.tags[Tag.cluster], wanted)]


def launch_unasked(sound, request):
    request.node_config["network"] = "any"
    # Past the throttling, and past the listings that leave a new node out.
    for step in range(8):
        with suppress(Error):
            sound.launch(request) if step < 2 else sound.list({})


def terminate_strangers_and_fail(sound, ids):
    strangers = [node.id for node in sound.list({}) if node.tags[Tag.cluster] != sound.cluster.name]
    failures = sound.terminate([*ids, *strangers])
    return refuse(Code.invalid) if strangers else failures


def prepare_unasked(sound):
    with suppress(Error):
        sound.prepare(sdk.PrepareRequest())


def first_time(argument):
    seen.append(argument)
    return seen.count(argument) == 1


def keeps_without_stop(sound):
    description = sound.describe()
    description.capabilities.keep_stopped = True
    return description


def configures_anew(sound, request):
    configuration = sound.configure(request)
    configuration.provider["id"] = unique()
    return configuration


def tags_every_node(sound, changes):
    return sound.set_tags(changes + [sdk.TagChange(id, changes[0].tags) for id in every_id(sound)])


def hang(*_):
    while True:
        time.sleep(1)


def ignores_cancellation(sound, filter):
    # It stays in place, since the next call may be cancelled before it has arrived.
    signal.signal(signal.SIGTERM, hang)
    time.sleep(0.02)
    return sound.list(filter)


def refuses_unknown_ids(sound, ids):
    unknown = {id: Failure(Code.not_found, "no") for id in ids if id.startswith("cluster")}
    return unknown or sound.terminate(ids)


def commits_at_once(sound, ids):
    failures = sound.terminate(ids)
    with suppress(Error):
        sound.commit()
    return failures


def with_argv(change):
    return lambda s, nodes: {id: replace(access, argv=change(access.argv))
                             for id, access in s.connect(nodes).items()}


# The methods that each flaw replaces. Each gets the sound provider, and the method's arguments.
FLAWS = {
    "keeps-without-stop": {"describe": keeps_without_stop},
    "trusts-the-file": {"validate": lambda s, file: file["provider"]["style"].strip() and []},
    "has-two-heads": {"node_types": lambda s: s.node_types() + [sdk.ManagedNodeType("b", True)]},
    "launches-in-doctor": {"doctor": lambda s, r: launch_unasked(s, r.launches[0]) or s.doctor(r)},
    "prepares-in-doctor": {"doctor": lambda s, r: prepare_unasked(s) or s.doctor(r)},
    "has-no-remedy": {"doctor": lambda s, r: each(s.doctor(r), outcome=sdk.DoctorOutcome.failed)},
    "prepares-anew": {"prepare": lambda s, r: {
        name: {**config, "id": unique()} for name, config in s.prepare(r).items()}},
    "owes-cpus": {"machine_types": lambda s, configs: each_value(
        s.machine_types(configs), resources={"CPU": -1})},
    "prices-anything": {"prices": lambda s, products: each(s.prices(products), per_hour=0)},
    "names-another-machine": {"list": lambda s, filter: each(s.list(filter), machine_type="large")},
    "offers-no-cpus": {"offers": lambda s, name: each(s.offers(name), resources={"memory": 1e9})},
    "ignores-the-market": {"offers_for": lambda s, query: each(s.offers_for(query), spot=False)},
    "configures-anew": {"configure": configures_anew},
    "launches-in-preview": {"preview": lambda s, launches: launch_unasked(s, launches[0]) or []},
    "launches-too-many": {"launch": lambda s, r: s.launch(replace(r, count=r.count + 1))},
    "launches-too-few": {"launch": lambda s, r: s.launch(replace(r, count=1))},
    "tags-later": {"launch": lambda s, r: s.launch(replace(r, tags={}))},
    "shortens-tags": {"launch": lambda s, r: s.launch(
        replace(r, tags={**r.tags, "clusterhost-check": "a_b-"}))},
    "ignores-tokens": {"launch": lambda s, r: s.launch(replace(r, token=unique()))},
    "drops-keys": {"launch": lambda s, r: s.launch(replace(r, public_keys=[]))},
    "claims-every-node": {"list": lambda s, f: retagged(s.list({}), f)},
    "never-ready": {"list": lambda s, f: retagged(s.list(f), {Tag.status: "waiting"})},
    "never-boots": {"list": lambda s, f: each(s.list(f), state=sdk.State.pending)},
    "numbers-hosts-alike": {"list": lambda s, f: each(s.list(f), host_index=0)},
    "has-no-addresses": {"list": lambda s, f: each(s.list(f), internal_ip="")},
    "has-one-address": {"list": lambda s, f: each(s.list(f), internal_ip="127.0.0.1")},
    "hides-a-capability": {"list": lambda s, f: each(s.list(f), external_ip="127.0.0.1")},
    "filters-by-cluster-alone": {"list": lambda s, f: s.list({Tag.cluster: f[Tag.cluster]})},
    "matches-prefixes": {"list": lambda s, f: by_name(s, f, str.startswith)},
    "ignores-case": {"list": lambda s, f: by_name(s, f, lambda a, b: a.lower() == b.lower())},
    "ignores-cancellation": {"list": ignores_cancellation},
    "remembers-in-memory": {"launch": lambda s, r: seen.append(r) or s.launch(r),
                            "list": lambda s, f: s.list(f) if seen else []},
    "finds-silently": {"find": lambda s, ids: sdk.Found(s.find(ids).nodes)},
    "discovers-its-own": {"discover": lambda s: sdk.Discovered(
        [found for found in s.discover().clusters if found.name == s.cluster.name])},
    "discovers-labels": {"discover": lambda s: sdk.Discovered(sdk.group_by_cluster(
        retagged(s.list({}), {Tag.cluster: "check"})))},
    "invents-addresses": {"addresses": lambda s, *a: {**s.addresses(*a), "other": "127.0.0.1"}},
    "drops-input": {"connect": with_argv(lambda _: ["sh", "-c", '"$@" </dev/null', "-"])},
    "never-lets-in": {"connect": lambda s, nodes: each_value(
        s.connect(nodes), not_yet="the agent is starting")},
    "hops-to-nothing": {"connect": lambda s, nodes: each_value(
        s.connect(nodes), argv=[], via=sdk.SshEndpoint("127.0.0.1"))},
    "kills-daemons": {"connect": with_argv(
        lambda argv: [*argv, "unshare", "--map-root-user", "--pid", "--fork", "--mount-proc"])},
    "leaks-processes": {"connect": with_argv(lambda argv: argv[2:])},
    "never-withdraws": {"authorize": lambda s, key: key and s.authorize(key)},
    "replaces-tags": {"set_tags": lambda s, changes: s.set_tags(
        [replace(change, tags={Tag.name: "", **change.tags}) for change in changes])},
    "tags-every-node": {"set_tags": tags_every_node},
    "tags-silently": {"set_tags": lambda s, changes: s.set_tags(changes) and {}},
    "gives-no-reason": {"set_tags": lambda s, changes: each_value(s.set_tags(changes), message="")},
    "never-stops": {"stop": lambda s, ids: None},
    "commits-at-once": {"terminate": commits_at_once},
    "refuses-unknown-ids": {"terminate": refuses_unknown_ids},
    "terminates-all": {"terminate": lambda s, ids: s.terminate(
        every_id(s) if ids[0].startswith("m") else ids)},
    "terminates-strangers": {"terminate": lambda s, ids: s.terminate(
        [*ids, *(node.id for node in s.list({}) if node.tags[Tag.cluster] != s.cluster.name)])},
    "terminates-strangers-and-fails": {"terminate": terminate_strangers_and_fail},
    "terminates-once": {"terminate": lambda s, ids: (
        s.terminate(ids) if first_time(ids) else refuse(Code.not_found))},
    "cleans-up-once": {"cleanup": lambda s, r: (
        s.cleanup(r) if first_time(r) else refuse(Code.not_found))},
}


def flawed_provider(context):
    if FLAW == "needs-config" and "style" not in context.cluster.provider:
        refuse(Code.invalid)
    sound = sound_provider(context)
    if FLAW not in FLAWS:
        return sound
    flawed = copy.copy(sound)
    for name in [*program._METHODS, "offers_for"]:
        spoil = FLAWS[FLAW].get(name)
        method = spoil.__get__(sound) if spoil else getattr(sound, name)
        setattr(flawed, name, method)
    return flawed


# The SDK rules these two out, so they are planted beneath it.
if FLAW == "takes-any-method":
    program._METHODS["clusterhost_check_no_such_method"] = lambda p, r: {}
if FLAW == "refuses-new-fields":
    program._METHODS["list"] = lambda p, r: (
        {"nodes": p.list(r["filter"])} if len(r) == 1 else refuse(Code.invalid))

sdk.serve(flawed_provider)
