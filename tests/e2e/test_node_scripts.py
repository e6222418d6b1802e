"""The scripts that run on nodes, on a full disk, in a read-only home, and killed at each step.

Whatever happens, each file is as it was or as it should be, and status 0 means the latter.
"""
import base64
import fcntl
import hashlib
import itertools
import os
import shlex
import shutil
import subprocess
import tempfile
import time
from dataclasses import dataclass, field
from fnmatch import fnmatch
from functools import cache
from pathlib import Path

import pytest

from beds import require, require_root
from beds.bare import add_script
from beds.fleet import SYSTEM_PATH, make_key
from beds.frozen import load
from beds.user import SOURCE

SCRIPTS = {path.stem: path for path in SOURCE.glob("host/*/scripts/*.sh")}
NODE = ".clusterhost/nodes/test/head"
SERVICE = f"{NODE}/services/controller"
BOOT = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
PAGE = 4096
LONG = "x" * PAGE  # So that a write can fail halfway.
DIGEST = hashlib.sha256(LONG.encode() * 2).hexdigest()
EMPTY = "0 1970-01-01 00:00:00.000000000"  # The size and time of such a file here.
RAY_CONFIG = f'{{"cluster_name":"test","written_by":"clusterhost","edition":"first"}}{LONG}'
CRONTAB = "# mine\n\n0 0 * * * backup\n"
# Working files, whose content nobody relies on.
SCRATCH = ["*draft-*", "*lock", "*/queue", "*/holder", "*/log", "*/step", "*/presence",
           "*/supervisor", "*/process", "*/alive", "*/machine", "*/cron.update", "*/root.new",
           "*/turn.*", "*/.copy-*", "*/pulse", ".clusterhost-output-*"]
# It counts commands, also in subshells, by reading one byte of a file for each.
KILLER = "set -T; trap 'read -r -n1 -u7 budget || kill -KILL $$ $BASHPID' DEBUG\n"


@cache
def text_of(name):
    return subprocess.check_output([SOURCE / "scripts/embed", "--text", SCRIPTS[name]], text=True)


def call(name, *arguments):
    return f"set -- {shlex.join(arguments)}\n{text_of(name)}"


def archive_of(files):
    with tempfile.TemporaryDirectory() as directory:
        for name, content in files.items():
            Path(directory, name).parent.mkdir(exist_ok=True)
            Path(directory, name).write_text(content)
        return subprocess.check_output(["tar", "-C", directory, "-c", "."], text=True)


@dataclass
class Case:
    script: str
    arguments: list
    before: dict = field(default_factory=dict)
    after: dict = field(default_factory=dict)
    """The files that change. None is no file, and ... is any content."""
    between: dict = field(default_factory=dict)
    """What else a file may hold after a failure."""
    input: str = None
    """None keeps the input open, as a client's heartbeats do."""
    needs_room: bool = True


def cases():
    record, kit = f"{NODE}/record", f"{NODE}/autoscaler/kit"
    stage_token = f"{NODE}/relay/code.token"
    encoded = base64.b64encode(LONG.encode() * 2).decode()
    run_file = f"command=(sleep 300)\n{text_of('supervisor')}".strip()
    cron_line = f"@reboot bash HOME/{SERVICE}/run\n"
    with tempfile.TemporaryDirectory() as directory:
        public = make_key(f"{directory}/key")
        private = Path(directory, "key").read_text().strip()
    return {
        "trust_key": Case(
            "trust_key", ["ssh-ed25519 new clusterhost:test"],
            {".ssh/authorized_keys": f"{LONG} me\nssh-ed25519 old clusterhost:test\n"},
            {".ssh/authorized_keys": f"{LONG} me\nssh-ed25519 new clusterhost:test\n"}),
        "guest_keys": Case(
            "guest_keys", ["ours", f"kept ours\nnew {LONG} ours"],
            {".ssh/authorized_keys": "kept ours\nold ours\nold theirs\n\nold me"},
            {".ssh/authorized_keys": f"kept ours\nold theirs\n\nold me\nnew {LONG} ours\n"}),
        "lock": Case("lock", [NODE, "stays", "me"], input="", needs_room=False),
        "leave_journal": Case(
            "leave_journal", [NODE, "a.json", LONG * 2, "b.json", "b"],
            {f"{NODE}/launches/a.json": "a"},
            {f"{NODE}/launches/a.json": LONG * 2, f"{NODE}/launches/b.json": "b"}),
        "share_host_keys": Case(
            "share_host_keys", [NODE, f"b {LONG}\n"],
            {f"{NODE}/host_keys": "a key\n"}, {f"{NODE}/host_keys": f"a key\nb {LONG}\n"}),
        "steps": Case(
            "steps", [NODE, "", "", "", LONG[1:], "setup", "touch done", "entry"],
            {record: "old\n"}, {record: f"{LONG[1:]}\nentry\n", "done": ""},
            {record: [f"{LONG[1:]}\n"]}),
        "steps, vacating": Case(
            "steps", [NODE, "", "yes", "", "stopped", "stop", "! grep -s running " + record +
                      " && echo stopping && touch done", ""],
            {record: "running\n"}, {record: ["stopped\n", None], "done": ""}, needs_room=False),
        "clear_node": Case(
            "clear_node", [NODE, "test"], {record: "old\n", f"{NODE}/cluster_key": "secret"},
            {record: None, f"{NODE}/cluster_key": None}, needs_room=False),
        "sweep_home": Case(
            "sweep_home", [".clusterhost/nodes/test", "test", "yes", "", "here", "", ""],
            {record: '"cluster_origin":"here"', f"{NODE}/sent/list": "", "mine": "",
             ".clusterhost/nodes/other/head/record": "", ".clusterhost/files/digest": ""},
            {record: None, f"{NODE}/sent/list": None, ".clusterhost/files/digest": None},
            needs_room=False),
        "remove_files": Case(
            "remove_files", [f"{NODE}/controller", "note-1-"],
            {f"{NODE}/controller/jobs.sqlite": "jobs", "note-1-a": "ours", "note-2-a": "theirs"},
            {f"{NODE}/controller/jobs.sqlite": None, "note-1-a": None}, needs_room=False),
        "end_own_ray": Case(
            "end_own_ray", [NODE], {f"{NODE}/ray/access": "1 2 t", f"{NODE}/ray/variables": "a"},
            {f"{NODE}/ray/access": None, f"{NODE}/ray/variables": None,
             f"{NODE}/ray/last_access": "1 2 t"}, needs_room=False),
        "prepare_ray": Case(
            "prepare_ray", [NODE, "", "10.0.0.1", "", "hook", "worker", "1", "2", "secret"],
            {f"{NODE}/ray/token": "old"},
            {f"{NODE}/ray/token": "secret", f"{NODE}/ray/variables": ..., f"{NODE}/ray/start": ...,
             f"{NODE}/ray/clusterhost_ray_hook.py": ...}),
        "configure_ray": Case(
            "configure_ray", [NODE, RAY_CONFIG, '"cluster_name":"test"', "first"],
            {"ray_bootstrap_config.yaml": LONG * 2},
            {"ray_bootstrap_config.yaml": RAY_CONFIG + "\n",
             f"{NODE}/ray_bootstrap_config.yaml": RAY_CONFIG + "\n",
             "ray_bootstrap_config.yaml.before-clusterhost": LONG * 2}),
        "equip_head": Case(
            "equip_head", [NODE, "", "life", "clusterhost:test"], {},
            {f"{NODE}/hostname": os.uname().nodename + "\n", f"{NODE}/cluster_key.for": "life\n",
             f"{NODE}/cluster_key": ..., f"{NODE}/cluster_key.pub": ...},
            {f"{NODE}/cluster_key": [""], f"{NODE}/cluster_key.pub": [""]}),
        "equip_head, with the last head's key": Case(
            "equip_head", [NODE, "", "life", "clusterhost:test", "", private], {},
            {f"{NODE}/hostname": os.uname().nodename + "\n", f"{NODE}/cluster_key.for": "life\n",
             f"{NODE}/cluster_key": private + "\n",
             f"{NODE}/cluster_key.pub": public.replace(" test", " clusterhost:test\n")}),
        "store_variables": Case(
            "store_variables", [NODE, "secrets", LONG * 2, "envs", "new"],
            {f"{NODE}/variables/secrets": "old"},
            {f"{NODE}/variables/secrets": LONG * 2, f"{NODE}/variables/envs": "new"}),
        "erase_secrets": Case(
            "erase_secrets", [NODE, "ours"],
            {f"{NODE}/variables/secrets": "a", f"{NODE}/variables/envs": "b",
             f"{NODE}-2/record": '"cluster_life":"ours"\n', f"{NODE}-2/variables/secrets": "a",
             f"{NODE}-3/record": '"cluster_life":"other"\n', f"{NODE}-3/variables/secrets": "c"},
            {f"{NODE}/variables/secrets": None, f"{NODE}-2/variables/secrets": None},
            needs_room=False),
        "note_failure": Case("note_failure", [NODE, LONG], {f"{NODE}/failure": "old\n"},
                             {f"{NODE}/failure": LONG + "\n"}),
        "mark_going": Case("mark_going", [NODE], {f"{NODE}/record": ""},
                           {f"{NODE}/going": "", f"{NODE}/going-{BOOT}": ""}, needs_room=False),
        "open_stage": Case("open_stage", [NODE, "relay/code", "", LONG], {stage_token: "old\n"},
                           {stage_token: LONG + "\n"}),
        "drop_stage": Case(
            "drop_stage", [NODE, "relay/code"], {stage_token: "old\n", f"{NODE}/relay/code/a": ""},
            {stage_token: None, f"{NODE}/relay/code/a": None}, needs_room=False),
        "pass_on": Case(
            "pass_on", [NODE, "relay/code", "ours", "pin", LONG * 2, "touch", "sent"],
            {f"{NODE}/pin": "old", stage_token: "ours\n"},
            {f"{NODE}/pin": LONG * 2, f"{NODE}/sent": ""}),
        "rsync_server": Case("rsync_server", ["a/b/sent", "touch", "a/b/sent"], {},
                             {"a/b/sent": ""}, needs_room=False),
        "note_sent": Case("note_sent", [f"{NODE}/sent/list", "./code", "yes", LONG * 2],
                          {f"{NODE}/sent/list": "old"}, {f"{NODE}/sent/list": LONG * 2}),
        "remove_sent": Case(
            "remove_sent", ["./code", "changed", EMPTY, "a/b", EMPTY, "a", "directory"],
            {"code/changed": "x", "code/a/b": ""}, {"code/a/b": None}, needs_room=False),
        "find_bundle": Case(
            "find_bundle", ["id"], {".clusterhost/bundles/id/bin/clusterhost": "program"},
            {".clusterhost/bin": "-> bundles/id/bin"}, needs_room=False),
        "store_file": Case("store_file", [DIGEST], {".clusterhost/files/other": ""},
                           {f".clusterhost/files/{DIGEST}": LONG * 2}, input=LONG * 2),
        "install_bundle": Case(
            "install_bundle", ["id", f"#!/bin/sh\n#{LONG}", "digest", "libexec/clusterhost"],
            {".clusterhost/files/digest": "program", ".clusterhost/bundles/other/file": ""},
            {".clusterhost/bundles/id/bin/clusterhost": f"#!/bin/sh\n#{LONG}",
             ".clusterhost/bundles/id/libexec/clusterhost": "program",
             ".clusterhost/bin": "-> bundles/id/bin"}),
        "service, starting": Case(
            "service", [SERVICE, "start", "/bundle", run_file, "yes"], {"../spool/root": CRONTAB},
            {"../spool/root": CRONTAB + cron_line, f"{SERVICE}/cron": cron_line,
             f"{SERVICE}/run": run_file + "\n", f"{SERVICE}/mark": ...,
             f"{SERVICE}/bundle": "-> /bundle"}),
        "service, stopping": Case(
            "service", [SERVICE, "stop"],
            {"../spool/root": cron_line + CRONTAB, f"{SERVICE}/cron": cron_line,
             f"{SERVICE}/run": ""},
            {"../spool/root": CRONTAB, f"{SERVICE}/cron": None, f"{SERVICE}/run": None},
            needs_room=False),
        "write_autoscaler": Case(
            "write_autoscaler", [NODE, "", "orders", LONG], {f"{NODE}/orders": "old\n"},
            {f"{NODE}/orders": LONG + "\n"}),
        "admit_user": Case("admit_user", [NODE], {f"{NODE}/orders": ""}, {f"{NODE}/used": ""},
                           needs_room=False),
        "mark_leaving": Case(
            "mark_leaving", [NODE, "clear"], {f"{NODE}/leaving": "", f"{NODE}/leaving-boot": ""},
            {f"{NODE}/leaving": None, f"{NODE}/leaving-boot": None}, needs_room=False),
        "replace_kit": Case(
            "replace_kit",
            [f"{NODE}/autoscaler", "", "kit/cluster.yaml", encoded, "pins/a", encoded],
            {f"{kit}/cluster.yaml": "old", ".local/state/clusterhost/pins/a": "old"},
            {f"{kit}/cluster.yaml": LONG * 2, ".local/state/clusterhost/pins/a": LONG * 2,
             "clusterhost.yaml": f"-> HOME/{kit}/cluster.yaml"},
            {f"{kit}/cluster.yaml": [None]}),
        "replace_kit, of a watchdog with a report": Case(
            "replace_kit", [f"{NODE}/watchdog", "yes"],
            {f"{NODE}/watchdog/kit/cluster.yaml": "old", f"{NODE}/watchdog/report": "ended"},
            {f"{NODE}/watchdog/kit/cluster.yaml": None}, needs_room=False),
        "replace_kit, beside the user's file": Case(
            "replace_kit", [f"{NODE}/autoscaler", ""],
            {f"{kit}/cluster.yaml": "old", "clusterhost.yaml": "mine"},
            {f"{kit}/cluster.yaml": None}, needs_room=False),
        "follow_attempt": Case(
            "follow_attempt", [NODE, "mark", "0", f"exit 7 #{LONG}", text_of("keep_attempt"),
                               "attempt", "100", "100", "100"], {},
            {f"{NODE}/command": f"exit 7 #{LONG}\n", f"{NODE}/status": "7  \n",
             f"{NODE}/output": ""},
            {f"{NODE}/status": ["", "   \n"]}),
        "end_attempt": Case(
            "end_attempt", [NODE, "attempt"], {f"{NODE}/output": "", f"{NODE}/status": "   \n"},
            {f"{NODE}/stopped": ""}, needs_room=False),
        "set_up_once": Case("set_up_once", [NODE, "first", f"echo {LONG} >made"], {},
                            {"made": LONG + "\n", f"{NODE}/setup-first": ""},
                            {"made": ["", LONG]}),
        "run_setup": Case("run_setup", [NODE, "launch", f"echo {LONG} >made"],
                          {f"{NODE}/finished": "earlier\n"},
                          {"made": LONG + "\n", f"{NODE}/finished": "launch\n"},
                          {"made": ["", LONG]}),
        "place_mount": Case("place_mount", ["sky_mounts/data", "./mnt/data"],
                            {"sky_mounts/data/a": "a"}, {"mnt/data": "-> HOME/sky_mounts/data"},
                            needs_room=False),
        "enter_workdir": Case("enter_workdir", ["sky_workdir"], needs_room=False),
        "claim_output": Case(
            "claim_output", ["~/out", "ours", "token", "0", "head", "empty"], {"out/old": "theirs"},
            {"out/old": None, "out.before-ours/old": "theirs"}),
        "stream_output": Case("stream_output", ["receive", "file", "./model", ""], {"model": "old"},
                              {"model": LONG * 2}, input=LONG * 2),
        "unpack_tree": Case(
            "unpack_tree", ["./new/.draft-1", "./new/code"], {},
            {"new/code/a": LONG * 2, "new/code/b/c": "c"},
            input=archive_of({"a": LONG * 2, "b/c": "c"})),
        "raise_fence": Case("raise_fence", [NODE, "60", "true"], needs_room=False),
        "renew_lease": Case("renew_lease", [f"{NODE}/lease", "new"], {f"{NODE}/lease": "old\n"},
                            {f"{NODE}/lease": "new\n"}, needs_room=False),
        "presence": Case("presence", [NODE, SERVICE], input="", needs_room=False),
        "probe": Case("probe", [NODE, "", "", "", "mount"], {record: "a\n"}, needs_room=False),
        "read_autoscaler": Case("read_autoscaler", [NODE], {f"{NODE}/report": "a\n"},
                                needs_room=False),
    }


CASES = cases()
TESTED_ELSEWHERE = {"copy_bucket", "find_user", "load_variables", "run_masked"}
PARTS = {"boot_name", "claim_copy", "claims", "containers", "discard_draft", "end_ray_autoscaler",
         "keep_attempt", "lease", "link_head_file", "own_commands", "process_groups",
         "report_attempt", "say", "service_processes", "start_up_files", "supervisor", "turns"}
WRITE_NOTHING = {"after_login", "attempt_status", "bash_completion", "check_health", "check_ray",
                 "container_step", "is_vital", "launcher", "login_filter",
                 "login_shell", "login_variables", "make_way", "on_terminal", "other_machine",
                 "prove_head", "ray_python", "read_attempt", "read_log", "serve_scripts",
                 "skip_preamble", "stand_in", "start_container", "stop_marked", "terminal_session",
                 "tmux_session", "witness"}
"""In the home, that is."""
WRITE_NOTHING |= {"find_outputs", "hold_results", "last_command", "list_unfetched",
                  "log_in_to_registry"}
every_case = pytest.mark.parametrize("case", CASES.values(), ids=CASES)


class Home:
    """A small file system, on which scripts run with a process table of their own."""

    def __init__(self, directory):
        self.dir, self.path = directory, directory / "home"
        self.path.mkdir()
        add_script(directory / "crontab", f'exec busybox crontab -c {directory}/spool "$@"')
        self.mount("-t", "tmpfs", "-o", "size=128k", "tmpfs")

    def mount(self, *options):
        subprocess.run(["mount", *options, self.path], check=True)

    def reset(self, files):
        shutil.rmtree(self.dir / "spool", ignore_errors=True)
        shutil.rmtree(self.path, ignore_errors=True)  # The mount point stays.
        (self.dir / "spool").mkdir()
        (self.path / NODE).mkdir(parents=True)
        for name, content in files.items():
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).write_text(content.replace("HOME/", f"{self.path}/"))
            os.utime(self.path / name, (0, 0))

    def leave_room(self, pages):
        (self.path / "filler").write_bytes(b"x" * PAGE * (os.statvfs(self.path).f_bavail - pages))

    def files(self):
        found = {}
        for path in [*self.path.rglob("*"), *self.dir.glob("spool/*")]:
            name = os.path.relpath(path, self.path)
            if name == "filler" or any(fnmatch(name, pattern) for pattern in SCRATCH):
                continue
            if path.is_symlink():
                found[name] = f"-> {path.readlink()}"
            elif path.is_file():
                found[name] = path.read_text()
        return {name: text.replace(f"{self.path}/", "HOME/") for name, text in found.items()}

    def run(self, case, commands=None):
        """Returns the status. With `commands`, the script is killed after so many."""
        (self.dir / "budget").write_text("x" * (commands or 0))
        (self.dir / "input").write_text(case.input or "")
        script = ("" if commands is None else KILLER) + call(case.script, *case.arguments)
        source = "" if case.input is None else "<../input"
        with subprocess.Popen(
            ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc", "bash", "-c",
             f'bash --norc -c "$0" 7<../budget {source} &>../said; exit', script],
            cwd=self.path, env={"HOME": str(self.path), "PATH": f"{self.dir}:{SYSTEM_PATH}",
                                "CLUSTERHOST_SCRATCH": str(self.dir)},
            stdin=subprocess.PIPE, stderr=subprocess.DEVNULL,
        ) as process:
            return process.wait()

    def said(self):
        return (self.dir / "said").read_text()

    def judge(self, case, commands=None):
        """Runs the script and holds the files against the case. Returns whether it succeeded."""
        status = self.run(case, commands)
        files = self.files()
        for name in {*files, *case.before, *case.after}:
            wanted = case.after.get(name, case.before.get(name))
            allowed = wanted if isinstance(wanted, list) else [wanted]
            if status != 0:
                allowed = [*allowed, case.before.get(name), *case.between.get(name, [])]
            content = files.get(name)
            assert content in allowed or (... in allowed and content), (name, status, self.said())
        if case.script == "steps" and status != 0 and commands is None:
            # Without a report, the client would blame the connection.
            assert "clusterhost-quits" in self.said() or "clusterhost-fails" in self.said()
        return status == 0


@pytest.fixture
def home(scratch):
    require_root()
    require(shutil.which("busybox"), "busybox-static, for crontab")
    home = Home(scratch)
    yield home
    subprocess.run(["umount", "-l", home.path], check=True)


def test_no_script_is_left_out():
    with_cases = {case.script for case in CASES.values()}
    assert set(SCRIPTS) - TESTED_ELSEWHERE == with_cases | PARTS | WRITE_NOTHING


@every_case
def test_a_disk_that_fills_at_each_write(home, case):
    for pages in range(16):
        home.reset(case.before)
        home.leave_room(pages)
        if home.judge(case):
            assert (pages > 0) == case.needs_room
            return
    pytest.fail(home.said())


@every_case
def test_a_read_only_home(home, case):
    home.reset(case.before)
    home.mount("-o", "remount,ro")
    assert home.judge(case) == (case.script in ("probe", "read_autoscaler"))


@every_case
def test_a_kill_at_each_step_and_then_another_try(home, case):
    for commands in itertools.count():
        home.reset(case.before)
        if home.judge(case, commands):
            assert commands > 0
            return
        # An attempt that has begun is never run again, and rsync may have to follow an archive.
        is_final = case.script in ("follow_attempt", "unpack_tree")
        assert is_final or home.judge(case), (commands, home.said())


@pytest.mark.parametrize("verb", ["starting", "stopping"])
def test_a_crontab_that_cannot_be_read_is_not_written(home, verb):
    case = CASES[f"service, {verb}"]
    home.reset(case.before)
    add_script(home.dir / "crontab", '[ "$1" != -l ] || { echo I/O error >&2; exit 1; }\n'
               f'exec busybox crontab -c {home.dir}/spool "$@"')
    assert (home.run(case) == 0) == (verb == "starting")
    assert home.files()["../spool/root"] == case.before["../spool/root"]


def test_a_place_is_ordinary_only_once_the_script_has_seen_that(home):
    home.reset({".ssh/authorized_keys": "key", "code/a": ""})
    for place, verdict in ("./code", "ordinary\n"), ("./.ssh", ""):
        assert home.run(Case("is_vital", [place])) == 0
        assert home.said() == verdict
    for commands in range(20):
        home.run(Case("is_vital", ["./.ssh"]), commands)
        assert "ordinary" not in home.said()


def test_a_sweep_spares_the_cluster_that_is_being_made_anew(home):
    record = '"cluster_life":"{}","cluster_origin":"here"'.format
    new = {f"{NODE}/record": record("new"), ".clusterhost/nodes/test/worker/record": record("new")}
    home.reset({**new, ".clusterhost/nodes/test/gone/record": record("old")})
    with (home.path / NODE / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        arguments = [".clusterhost/nodes/test", "test", "yes", "", "here", "old", ""]
        assert home.run(Case("sweep_home", arguments)) == 0
    assert home.files() == new


def test_a_ray_keeps_the_ports_and_the_token_that_release_1_1_chose(home):
    access = load("formats-1.1/ray")["access"]
    home.reset({f"{NODE}/ray/access": access})
    assert home.run(CASES["end_own_ray"]) == 0
    assert home.run(Case("prepare_ray", [NODE, "10.0.0.1", "10.0.0.1", "", "hook", "head"])) == 0
    assert home.files()[f"{NODE}/ray/access"] == access


def test_the_first_crontab(home):
    case = CASES["service, starting"]
    home.reset({})
    assert home.run(case) == 0
    assert home.files()["../spool/root"] == case.after[f"{SERVICE}/cron"]


def test_a_lock_echoes_a_heartbeat_that_comes_in_pieces(scratch):
    with subprocess.Popen(["bash", "-c", call("lock", NODE, "stays", "me")], text=True,
                          env={"PATH": SYSTEM_PATH, "HOME": str(scratch)},
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE) as lock:
        assert "held\n" in lock.stdout
        print("12", end="", file=lock.stdin, flush=True)
        time.sleep(1)  # Longer than it waits for a line.
        assert lock.communicate("34\n")[0].split() == ["heard", "1234"]


def test_a_terminals_session_ends_however_its_leader_is_killed():
    environment = {"PATH": SYSTEM_PATH, "CLUSTERHOST_STEP": "trap '' HUP TERM; echo; sleep 600"}
    with subprocess.Popen(["bash", "-c", text_of("terminal_session")], env=environment,
                          stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                          start_new_session=True) as leader:
        leader.stdout.readline()
        leader.kill()
        assert leader.communicate(timeout=60)[0] == b""  # The step held the pipe open.
