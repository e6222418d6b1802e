"""Damaged and faulty plugins, version demands and declared keys."""
import subprocess

import pytest

from beds.providers import FOLDERS, MOCK, cluster_file, mock_machines


def compile_c(user, source, *flags):
    path = user.cwd / "made.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-xc", "-", "-o", path, *flags], input=source,
                   text=True, check=True)
    return path


def manifest(abi="1.0"):
    text = f'{{"name": "made", "version": "1", "abi": "{abi}", "types": ["mock"]}}'
    return ('__attribute__((used, section(".clusterhost.manifest"))) static const char m[] = "'
            + text.replace('"', '\\"') + '";\n')


def written(user, content):
    (user.cwd / "made.so").write_bytes(content)
    return user.cwd / "made.so"


DAMAGED = {
    "missing": (lambda user: user.cwd / "made.so", "No such file"),
    "empty": (lambda user: written(user, b""), "empty"),
    "text": (lambda user: written(user, b"#!/bin/sh\n" * 20), "not a shared object"),
    "header-only": (lambda user: written(user, FOLDERS.read_bytes()[:40]), "truncated"),
    "truncated": (lambda user: written(user, FOLDERS.read_bytes()[:9000]), "truncated"),
    "no-plugin": (lambda user: compile_c(user, "int f(void) { return 1; }"), "no manifest"),
    "no-entry": (lambda user: compile_c(user, manifest()), "clusterhost_provider_v1"),
    "unresolved": (
        lambda user: compile_c(user, manifest() + "int absent(void); int f() { return absent(); }"),
        "undefined symbol: absent"),
    "null-table": (
        lambda user: compile_c(user, manifest() + "void* clusterhost_provider_v1() { return 0; }"),
        "table"),
}


@pytest.mark.parametrize("damage", DAMAGED)
def test_a_damaged_plugin_is_named_with_the_cause(user, damage):
    make, cause = DAMAGED[damage]
    file = cluster_file(user, {"type": "mock"})
    done = user.run("--plugin", make(user), "status", file, status=None)
    assert done.returncode in (1, 2)
    assert "made.so" in done.stderr and cause in done.stderr


def test_another_abi_is_refused_before_any_of_its_code_runs(user):
    plugin = compile_c(user, manifest("2.0") + """
        #include <stdio.h>
        __attribute__((constructor)) static void run(void) { fopen("ran", "w"); }""")
    done = user.run("--plugin", plugin, "status", cluster_file(user, {"type": "mock"}), status=1)
    assert "ABI 2.0" in done.stderr and "1.x" in done.stderr
    assert not (user.cwd / "ran").exists()


def test_a_plugin_of_a_later_minor_version_loads(user):
    """Written without provider.h, so that it also holds the header to the layout of ABI 1."""
    plugin = compile_c(user, manifest("1.9") + r"""
        #include <string.h>
        struct reply { void* context; void (*write)(void*, const char*, size_t); };
        static void* open(void* host, const char* request, struct reply* r) {
          r->write(r->context, "{}", 2);
          return host;
        }
        static void call(void* self, const char* method, const char* request, struct reply* r) {
          const char* text = "{\"nodes\": [], \"capabilities\": {\"later\": true}, \"later\": 1}";
          r->write(r->context, text, strlen(text));
        }
        static void close(void* self) {}
        static struct { size_t size; void *open, *call, *close, *later; } table =
            {sizeof table, open, call, close, 0};
        void* clusterhost_provider_v1(void) { return &table; }""")
    file = cluster_file(user, {"type": "mock"})
    assert user.json("--plugin", plugin, "status", file)["nodes"] == []


def test_a_stripped_plugin_loads(user):
    subprocess.run(["strip", "--strip-all", "-o", user.cwd / "bare.so", FOLDERS], check=True)
    file = cluster_file(user, {"type": "folders"})
    assert user.json("status", file, "--plugin", "bare.so")["nodes"] == []


def test_an_unknown_type_lists_the_known_ones(user):
    file = cluster_file(user, {"type": "nimbus"})
    done = user.run("--plugin", MOCK, "status", file, status=None)
    assert done.returncode != 0
    assert all(word in done.stderr for word in ["nimbus", "local", "mock"])
    assert "warning" in user.run("validate", file).stderr


@pytest.mark.parametrize("demand, met", [
    (">=1.2, <2", True), ("1.2.3", True), (">=1.2.3,<=1.2.3", True), ("!=1.3", True),
    (">=1.10", False), ("<1.2.3", False), (">=1, <1.2", False), ("==2", False)])
def test_a_file_can_demand_a_version(user, demand, met):
    file = cluster_file(user, {"type": "mock", "version": demand}, workers=0)
    done = user.run("--plugin", MOCK, "up", "-y", file, status=None)
    assert (done.returncode == 0, bool(mock_machines(user))) == (met, met), done.stderr
    assert met or (demand in done.stderr and "1.2.3" in done.stderr)


@pytest.mark.parametrize("demand", ["newest", ">=", "~>1.2", ">=1.2 <2"])
def test_a_malformed_demand_is_a_wrong_file(user, demand):
    file = cluster_file(user, {"type": "mock", "version": demand})
    assert "cluster.yaml:4" in user.run("--plugin", MOCK, "validate", file, status=2).stderr


@pytest.mark.parametrize("plugin, key, meant", [
    (MOCK, "styel", "style"), (FOLDERS, "directroy", "directory")], ids=["c++", "c"])
def test_a_misspelt_provider_key_gets_a_position_and_a_suggestion(user, plugin, key, meant):
    file = cluster_file(user, {"type": plugin.stem, key: "x"})
    warning = user.run("--plugin", plugin, "validate", file).stderr
    assert "cluster.yaml:4:3" in warning and f'did you mean "{meant}"' in warning


FAULTS = {
    "throw:list": "a bug", "crash:list": "crashed", "exit:list": "exited", "hang:list": "timed out",
    "crash:open": "crashed", "hang:open": "timed out", "throw:describe": "a bug",
    "oversized:list": "MiB", "silent:list": "malformed", "cut-short:list": "malformed",
    "not-an-object:list": "malformed", "empty-object:list": "malformed",
    "not-utf8:list": "malformed", "deep:list": "malformed", "wrong-type:list": "malformed",
    "no-id:list": "malformed", "unknown-state:list": "malformed", "unknown-code:list": "malformed",
}


@pytest.fixture
def cluster(user):
    user.env["CLUSTERHOST_PLUGIN_PATH"] = str(MOCK)
    file = cluster_file(user, {"type": "mock"}, workers=1)
    user.run("up", "-y", file)
    return file


@pytest.mark.parametrize("size", [6e91, 2**32 + 1])
def test_a_number_that_does_not_fit_is_malformed(user, service, size):
    node = {"id": "a", "state": "running", "group_size": size}
    service.faults["list"] = lambda request: {"nodes": [node]}
    file = cluster_file(user, service.provider)
    assert "out of range" in user.run("status", file, status=1).stderr


def spoil(user, fault):
    user.env["MOCK_FAULT"] = fault
    if fault.startswith("hang"):
        user.env["CLUSTERHOST_PLUGIN_TIMEOUT"] = "4"


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_names_the_plugin_and_the_call_and_changes_no_node(user, cluster, fault):
    before = mock_machines(user)
    spoil(user, fault)
    for command in ["down"] if fault.startswith("hang") else ["up", "down"]:
        error = user.run(command, "-y", cluster, status=1).stderr
        assert f'plugin mock failed in "{fault.split(":")[1]}"' in error and FAULTS[fault] in error
    assert len(before) == 2 and mock_machines(user) == before


@pytest.mark.parametrize("fault", ["crash:launch", "crash:connect", "wrong-type:set_tags"])
def test_a_fault_midway_through_up_deletes_nothing(user, cluster, fault):
    before = mock_machines(user)
    spoil(user, fault)
    grown = cluster_file(user, {"type": "mock"}, workers=2)
    error = user.run("up", "-y", grown, status=1).stderr
    assert f'plugin mock failed in "{fault.split(":")[1]}"' in error
    launched = mock_machines(user)
    assert len(launched) == (3 if fault.endswith("set_tags") else 2) and before <= launched

    del user.env["MOCK_FAULT"]
    user.run("up", "-y", grown)
    assert len(mock_machines(user)) == 3 and launched <= mock_machines(user)


def test_a_faulty_terminate_is_no_success(user, cluster):
    spoil(user, "crash:terminate")
    assert '"terminate"' in user.run("down", "-y", cluster, status=1).stderr
