"""The provider for plain pods, on a real Kubernetes cluster."""
import base64
import http.server
import json
import os
import pty
import socket
import threading

import pytest
import yaml

from beds import wait_until
from beds.jobs import Jobs
from beds.k8s import RBAC, Relay, kubeconfig, pod
from beds.k8s_user import (
    PLUGIN, PODS_ROLE, able_pod, by_kind, log_in, passed_rules, pod_cluster, stray, up,
    worker_labels,
)
from beds.k8s_user import (  # noqa: F401
    injector_fixture, kubernetes_fixture, relay_fixture, space_fixture,
)
from beds.manual import example_file
from beds.user import BINARY


def test_life_of_a_pod_cluster(space, user):
    user.write("kept", "code/main.py")
    user.write("left out", "code/big.bin")
    spec = pod_cluster(space, 1, file_mounts={"~/code": "code"}, rsync_exclude=["*.bin"])
    file = user.write(spec)
    up(user, file)
    head, (worker,) = by_kind(user, file)
    assert {name: each["status"]["podIP"] for name, each in space.pods().items()} == {
        node["id"]: node["internal_ip"] for node in (head, worker)
    }
    assert (worker["status"], worker["external_ip"]) == ("up-to-date", None)
    assert space.read(worker["id"], "/tmp/log") == f"setup\njoined {head['internal_ip']}\n"
    assert space.read(worker["id"], "/root/code/main.py") == "kept"
    assert space.read(worker["id"], "/root/code/big.bin") is None
    assert user.plan(file) == []

    done = user.run("exec", file, "hostname; tr a-z A-Z; exit 7", input="it's $x\n", status=7)
    assert done.stdout == f"{head['id']}\nIT'S $X\n"

    there = ["--node-ip", worker["internal_ip"]]
    user.run("rsync-up", file, "code/", "/tmp/a b/", *there)
    assert space.read(head["id"], "/tmp/a b/main.py") is None
    user.run("rsync-down", file, "/tmp/a b/", "back/", *there)
    assert {p.name: p.read_text() for p in (user.cwd / "back").iterdir()} == {"main.py": "kept"}

    user.run("scale", "-y", file, "task=3")
    assert [node["status"] for node in by_kind(user, file)[1]] == ["up-to-date"] * 3
    user.run("scale", "-y", file, "task=1")
    (worker,) = by_kind(user, file)[1]
    assert set(space.pods()) == {head["id"], worker["id"]}

    space.delete_pod(worker["id"])
    up(user, file)
    same_head, (new_worker,) = by_kind(user, file)
    assert same_head == head and new_worker["id"] != worker["id"]

    spec["available_node_types"]["lead"]["node_config"] = pod(env=[{"name": "V", "value": "2"}])
    up(user, user.write(spec))
    new_head, (worker,) = by_kind(user, file)
    assert set(space.pods()) == {new_head["id"], worker["id"]} and new_head["id"] != head["id"]
    assert space.read(worker["id"], "/tmp/log").endswith(f"joined {new_head['internal_ip']}\n")

    user.run("down", "-y", file)
    assert space.pods() == {}


def test_terminal_and_port_forwarding(space, user):
    file = user.write(pod_cluster(space))
    up(user, file)
    ours, theirs = pty.openpty()
    attach = user.start("attach", file, stdin=theirs, stdout=theirs, stderr=theirs)
    os.close(theirs)
    seen = b""
    while b"#" not in seen:
        seen += os.read(ours, 4096)
    os.write(ours, b"tty >/tmp/tty; exit\n")
    assert attach.wait() == 0
    os.close(ours)
    assert space.read(by_kind(user, file)[0]["id"], "/tmp/tty").startswith("/dev/pts/")

    serve = "echo hello >/tmp/index.html; httpd -p 127.0.0.1:8265 -h /tmp; echo serving; sleep 600"
    assert user.start("exec", "-p", "8265", file, serve).stdout.readline() == "serving\n"
    with socket.create_connection(("127.0.0.1", 8265)) as client:
        client.sendall(b"GET / HTTP/1.0\r\n\r\n")
        assert client.makefile().read().endswith("hello\n")


def test_an_injected_sidecar_is_not_the_node(space, injector, user):
    head = pod(command=["bash", "-c", "trap exit TERM; sleep 600 & wait"])
    file = user.write(pod_cluster(space, head=head, boot_timeout_s=30))
    up(user, file)
    (created,) = space.pods().values()
    assert [each["name"] for each in created["spec"]["containers"]] == ["proxy", "main"]
    assert user.run("exec", file, "cat /tmp/log").stdout == "setup\nhead\n"
    space.kubectl("exec", created["metadata"]["name"], "-c", "main", "--", "kill", "1")
    wait_until(lambda: "container main ended" in (user.nodes(file)[0]["reason"] or ""), "its end",
               every=0.5)


def test_image_without_rsync(space, user):
    file = user.write(pod_cluster(space, head=pod("localhost/bed/shell:1")))
    up(user, file)
    assert "rsync" in user.run("rsync-up", file, file, "/tmp/copy", status=1).stderr


def test_the_manuals_example(space, user):
    example = example_file("kubernetes")
    example["provider"]["namespace"] = space.name
    (container,) = example["available_node_types"]["head"]["node_config"]["spec"]["containers"]
    container.update(pod(resources={"limits": {"cpu": "100m"}})["spec"]["containers"][0])
    file = user.write(example)
    up(user, file)
    assert len(space.pods()) == 2
    user.run("down", "-y", file)
    assert space.pods() == {}


def test_shared_objects_and_a_pods_own(kubernetes, space, user):
    log_in(user, kubernetes.admin, **kubernetes.cluster)
    name = f"{space.name}-new"
    core, rbac = f"/api/v1/namespaces/{name}", f"{RBAC}/namespaces/{name}"
    named = {"metadata": {"name": "finch"}}
    service = {"selector": {"cluster.ray.io/component": "finch-ray-head"}, "ports": [{"port": 1}]}
    head = pod()
    head["spec"]["serviceAccountName"] = "finch"
    backend = {"serviceName": "${RAY_POD_NAME}", "servicePort": 80}
    routes = {"backend": backend, "rules": [{"http": {"paths": [{"backend": backend}]}}]}
    spec = pod_cluster(space, head=head, provider={
        "namespace": name,
        "use_internal_ips": True,
        "autoscaler_service_account": named,
        "autoscaler_role": {**named, "rules": PODS_ROLE},
        "autoscaler_role_binding": {
            **named,
            "subjects": [{"kind": "ServiceAccount", "name": "finch"}],
            "roleRef": {"kind": "Role", "name": "finch"},
        },
        "services": [{**named, "spec": service}],
    }, worker={
        "pod": pod(),
        "service": {"spec": {"ports": [{"port": 80}]}},
        "ingress": {"apiVersion": "extensions/v1beta1", "spec": routes},
    })
    file = user.write(spec)
    user.plan(file)
    assert not kubernetes.find(core)
    up(user, file)
    shared = f"{core}/serviceaccounts", f"{rbac}/roles", f"{rbac}/rolebindings", f"{core}/services"
    assert all(kubernetes.find(f"{path}/finch") for path in shared)

    service["ports"] = [{"port": 2}]
    spec["available_node_types"]["task"]["min_workers"] = 1
    up(user, user.write(spec))
    assert kubernetes.find(f"{core}/services/finch")["spec"]["ports"][0]["port"] == 2

    # An edit that was applied in part, and then undone.
    services = [{**named, "spec": {**service, "ports": [{"port": 3}]}},
                {"metadata": {"name": "refused"}, "spec": {"ports": [{"port": 0}]}}]
    edited = {**spec, "provider": {**spec["provider"], "services": services}}
    user.run("up", "-y", user.write(edited, "edited.yaml"), status=1)
    assert kubernetes.find(f"{core}/services/finch")["spec"]["ports"][0]["port"] == 3
    up(user, file)
    assert kubernetes.find(f"{core}/services/finch")["spec"]["ports"][0]["port"] == 2

    def selected(service):
        pairs = kubernetes.find(f"{core}/services/{service}")["spec"]["selector"].items()
        pods = kubernetes.find(f"{core}/pods?labelSelector=" + ",".join(map("=".join, pairs)))
        return [each["metadata"]["name"] for each in pods["items"]]

    head, (worker,) = by_kind(user, file)
    assert (selected("finch"), selected(worker["id"])) == ([head["id"]], [worker["id"]])
    ingress = f"/apis/networking.k8s.io/v1/namespaces/{name}/ingresses/{worker['id']}"
    assert kubernetes.find(ingress)["spec"]["defaultBackend"]["service"]["name"] == worker["id"]

    # Another cluster's file names the same objects, but did not make them.
    user.run("down", "-y", "--purge", user.write({**spec, "cluster_name": "other"}, "other.yaml"))
    assert "Service finch stays" in user.run("down", "-y", file).stderr
    assert all(kubernetes.find(f"{path}/finch") for path in shared)
    for path in (ingress, f"{core}/services/{worker['id']}"):
        wait_until(lambda: not kubernetes.find(path), f"{path} to follow its pod")

    borrower = {**pod()["spec"], "schedulerName": "none", "serviceAccountName": "finch"}
    kubernetes.call("POST", f"{core}/pods", {"metadata": {"name": "borrower"}, "spec": borrower})
    assert "pod borrower uses it" in user.run("down", "-y", "--purge", file).stderr
    assert [bool(kubernetes.find(f"{path}/finch")) for path in shared] == [True] * 3 + [False]
    bound_only = {**spec, "provider": dict(spec["provider"])}
    del bound_only["provider"]["autoscaler_service_account"]
    user.run("down", "-y", "--purge", user.write(bound_only, "bound.yaml"))
    assert kubernetes.find(f"{rbac}/rolebindings/finch")
    kubernetes.call("DELETE", f"{core}/pods/borrower")
    user.run("down", "-y", "--purge", file)
    assert not any(kubernetes.find(f"{path}/finch") for path in shared)
    assert kubernetes.find(core)["status"]["phase"] == "Active"


def test_a_pod_that_cannot_be_scheduled_says_why_at_once(space, user):
    file = user.write(pod_cluster(space, head=pod(resources={"limits": {"cpu": 900}})))
    waiting = user.start("up", "-y", file)
    assert any("Insufficient cpu" in line for line in waiting.stderr)
    assert waiting.poll() is None


def test_a_missing_image_fails_without_waiting(space, user):
    class EmptyRegistry(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_error(404)

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), EmptyRegistry) as registry:
        threading.Thread(target=registry.serve_forever, daemon=True).start()
        image = f"localhost:{registry.server_port}/typo:1"
        file = user.write(pod_cluster(space, head=pod(image, imagePullPolicy="Always")))
        errors = up(user, file, status=1).stderr
        registry.shutdown()
    assert f"{image}: not found" in errors


@pytest.mark.long
def test_an_evicted_pod_is_explained_and_replaced(space, user):
    small = pod(volumeMounts=[{"name": "small", "mountPath": "/small"}])
    small["spec"]["volumes"] = [{"name": "small", "emptyDir": {"sizeLimit": "1Mi"}}]
    file = user.write(pod_cluster(space, 1, worker=small))
    up(user, file)
    name = by_kind(user, file)[1][0]["id"]
    space.kubectl("exec", name, "--", "dd", "if=/dev/zero", "of=/small/x", "bs=1M", "count=3")
    wait_until(lambda: space.pods()[name]["status"]["phase"] == "Failed", "the eviction", 120)
    assert "Evicted: Usage of EmptyDir" in user.run("status", file).stderr
    up(user, file)
    (worker,) = by_kind(user, file)[1]
    assert worker["status"] == "up-to-date" and name not in space.pods()


def test_a_quota_is_reported_in_its_own_words(space, user):
    space.limit("one", {"pods": "2"})
    file = user.write(pod_cluster(space, 3))
    assert "exceeded quota: one" in up(user, file, status=1).stderr
    user.run("down", "-y", file)
    assert space.pods() == {}


def test_a_lost_reply_makes_no_second_pod(space, relay, user):
    def creations():
        return [path for sent, path, _ in relay.requests if sent == "POST" and "dryRun" not in path]

    def lose_first_create(method, path):
        if method == "POST" and creations() == [path]:
            return Relay.LOSE_REPLY

    relay.interfere = lose_first_create
    up(user, user.write(pod_cluster(space)))
    assert len(space.pods()) == 1 and len(creations()) == 2


def test_lists_are_paged_and_down_spares_other_clusters(space, relay, user):
    for number in range(260):
        stray(space, f"p{number}", worker_labels())
    stray(space, "neighbour", worker_labels("finch-2"))
    file = user.write(pod_cluster(space))
    assert len(user.nodes(file)) == 260

    gone = b'HTTP/1.0 410 Gone\r\n\r\n{"message": "the continue parameter is too old"}'
    answers = iter([gone, b"HTTP/1.0 200 OK\r\n\r\n{}"])
    relay.interfere = lambda method, path: next(answers, None) if "continue=" in path else None
    assert len(user.nodes(file)) == 260
    assert next(answers, None) is None

    user.run("down", "-y", file)
    assert list(space.pods()) == ["neighbour"]


def test_names_that_labels_cannot_hold(space, user):
    spec = pod_cluster(space, cluster_name="_Long_" + "x" * 70, head_node_type="lead (é)")
    spec["available_node_types"]["lead (é)"] = spec["available_node_types"].pop("lead")
    file = user.write(spec)
    up(user, file)
    assert by_kind(user, file)[0]["type"] == "lead (é)"

    (created,) = space.pods().values()
    twin = {**spec, "cluster_name": created["metadata"]["labels"]["ray-cluster-name"]}
    user.run("down", "-y", user.write(twin, "twin.yaml"))
    assert user.plan(file) == []


def test_ways_to_log_in(kubernetes, space, user):
    stray(space, "seen", worker_labels())
    file = user.write(pod_cluster(space))
    user.write(space.token + "\n", "../home/.kube/token")
    inline = {
        f"{key}-data": base64.b64encode(open(path, "rb").read()).decode()
        for key, path in kubernetes.admin.items()
    }
    for credentials in (kubernetes.admin, inline, {"tokenFile": "token"}):
        log_in(user, credentials, **kubernetes.cluster)
        assert len(user.nodes(file)) == 1

    def refusal(credentials, **cluster):
        log_in(user, credentials, **{**kubernetes.cluster, **cluster})
        errors = user.run("-v", "status", file, status=1).stderr
        assert space.token not in errors
        return errors

    token = {"token": space.token}
    assert "refused the credentials" in refusal({"token": "wrong"})
    assert 'User "nobody" cannot list' in refusal({**kubernetes.admin, "as": "nobody"})
    assert "certificate" in refusal(token, **{"certificate-authority": ""})
    assert "other.test" in refusal(token, **{"tls-server-name": "other.test"})
    log_in(user, token, **kubernetes.cluster, **{"tls-server-name": "api.bed.test"})
    assert len(user.nodes(file)) == 1


def test_merged_kubeconfigs_and_a_credential_program(kubernetes, space, user):
    program = user.write(
        '#!/bin/bash\necho "$1 $REGION $KUBERNETES_EXEC_INFO" >>calls\n'
        'echo "{\\"apiVersion\\": \\"client.authentication.k8s.io/v1\\", \\"kind\\": '
        '\\"ExecCredential\\", \\"status\\": {\\"token\\": \\"$(cat token)\\"}}"\n',
        "second/bin/get-token",
    )
    program.chmod(0o755)
    user.write(space.token, "token")
    second = kubeconfig({"exec": {
        "apiVersion": "client.authentication.k8s.io/v1",
        "command": "bin/get-token",
        "args": ["two words"],
        "env": [{"name": "REGION", "value": "north"}],
        "interactiveMode": "Never",
        "provideClusterInfo": True,
    }}, server="https://127.0.0.1:1")
    context = {"cluster": "bed", "user": "me", "namespace": space.name}
    second["contexts"].append({"name": "work", "context": context})
    first = {**kubeconfig({}, **kubernetes.cluster), "users": [], "contexts": []}
    paths = user.write(first, "first"), "absent", user.write(second, "second/config")
    user.env["KUBECONFIG"] = ":".join(map(str, paths))
    spec = pod_cluster(space, provider={"context": "work"})
    del spec["provider"]["namespace"]
    file = user.write(spec)

    assert user.nodes(file) == []
    (call,) = (user.cwd / "calls").read_text().splitlines()
    info = json.loads(call.removeprefix("two words north "))
    assert info["spec"]["cluster"]["server"] == kubernetes.cluster["server"]

    done = up(user, file, "-v")
    assert space.token not in done.stderr and len(space.pods()) == 1


def test_a_job_waits_for_room_with_a_file_that_names_its_context(space, user):
    jobs = Jobs(user, pod_cluster(space, head=able_pod(user), provider={"context": "bed"}))
    assert jobs.launch("cat /tmp/log").stdout == "1\nsetup\nhead\n"
    jobs.config = pod_cluster(space, head=pod(resources={"limits": {"cpu": 900}}),
                              provider={"context": "bed"}, boot_timeout_s=1)
    id = jobs.detach("true")
    wait_until(lambda: "waiting to try again" in (jobs.job(id)["reason"] or ""), "it", every=1)
    user.run("jobs", "cancel", id)
    # No amount of room would bring a secret that is missing.
    head = pod(volumeMounts=[{"name": "key", "mountPath": "/key"}])
    head["spec"]["volumes"] = [{"name": "key", "secret": {"secretName": "missing"}}]
    jobs.config = pod_cluster(space, head=head, provider={"context": "bed"}, boot_timeout_s=3)
    assert "did not start" in jobs.launch("true", status=1).stderr
    user.run("controller", "down", "-y")
    assert space.pods() == {}


def test_a_restarted_container_is_started_anew(space, user):
    head = pod(volumeMounts=[{"name": "home", "mountPath": "/root"}],
               command=["bash", "-c", "trap exit TERM; sleep 600 & wait"])
    head["spec"].update(restartPolicy="Always", volumes=[{"name": "home", "emptyDir": {}}])
    file = user.write(pod_cluster(space, head=head))
    up(user, file)
    (name,) = space.pods()
    space.kubectl("exec", name, "--", "kill", "1")

    def has_restarted():
        (status,) = space.pods()[name]["status"]["containerStatuses"]
        return status["restartCount"] and status["ready"]

    wait_until(has_restarted, "the restart")
    assert [action["reason"] for action in user.plan(file)] == ["it rebooted"]


@pytest.mark.long
def test_the_service_account_of_a_pod(space, user):
    spec = pod_cluster(space, 1, head=able_pod(user), provider={"context": "bed"},
                       autoscaler={"enabled": True})
    file = user.write(spec)
    up(user, file)
    head, (worker,) = by_kind(user, file)

    def from_head(spec):
        script = 'cat >/tmp/c.yaml; "$0" --plugin "$1" exec /tmp/c.yaml --node "$2" hostname'
        return space.kubectl("exec", "-i", head["id"], "--", "sh", "-c", script, BINARY, PLUGIN,
                             worker["id"], input=yaml.dump(spec))

    del spec["provider"]["namespace"]
    done = from_head(spec)
    assert done.stdout == worker["id"] + "\n", done.stderr
    assert "no kubeconfig" in from_head({**spec, "cluster_name": "elsewhere"}).stderr
    # As a controller looks at a job's cluster.
    spec["provider"]["namespace"] = space.name
    assert "has no node" in from_head({**spec, "cluster_name": "elsewhere"}).stderr
    spec["provider"]["context"] = "another"
    assert "no kubeconfig" in from_head({**spec, "cluster_name": "elsewhere"}).stderr

    space.kubectl("delete", "pod", worker["id"], "--grace-period=1")
    wait_until(lambda: [node["status"] for node in by_kind(user, file)[1]] == ["up-to-date"],
               "the head's autoscaler to replace the worker", every=1)


def test_pods_pass_plugin_check(space, user):
    passed = passed_rules(user, user.write(pod_cluster(space)))
    assert passed >= {"launch-token", "set-tags", "connect", "terminate"}
    assert space.pods() == {}
