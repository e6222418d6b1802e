"""A pod that the API server is sure to refuse is refused by `plan` and `up`, and replaces none."""
from beds import wait_until
from beds.k8s import pod
from beds.k8s_user import PODS_ROLE, log_in, pod_cluster, up
from beds.k8s_user import kubernetes_fixture, relay_fixture, space_fixture  # noqa: F401

UNMOUNTABLE = pod(volumeMounts=[{"name": "dtaa", "mountPath": "/data"}])


def with_spec(**fields):
    return {"spec": {**pod()["spec"], **fields}}


def allow_services(kubernetes, space, user):
    services = {"apiGroups": [""], "resources": ["services"], "verbs": ["create"]}
    log_in(user, {"token": space.account("wider", [*PODS_ROLE, services])}, **kubernetes.cluster)


def test_a_pod_that_is_invalid_removes_nothing(space, user):
    up(user, user.write(pod_cluster(space)))
    (head,) = space.pods()
    file = user.write(pod_cluster(space, head=UNMOUNTABLE))
    errors = up(user, file, status=1).stderr
    deleted = {name: p["metadata"].get("deletionTimestamp") for name, p in space.pods().items()}
    assert deleted == {head: None}
    assert "node type lead cannot launch" in errors and "volumeMounts[0].name" in errors
    assert '"dtaa"' in user.run("plan", file, status=1).stderr


def test_plan_gives_the_api_servers_reason(kubernetes, space, user):
    allow_services(kubernetes, space, user)
    for config, words in [
        (UNMOUNTABLE, "spec.containers[0].volumeMounts[0].name"),
        (pod(command="sleep 1"), "spec.containers.command"),
        (with_spec(serviceAccountName="absent"), 'serviceaccount "absent" not found'),
        (with_spec(priorityClassName="absent"), "no PriorityClass with name absent"),
        ({"pod": pod(), "service": {"spec": {"ports": [{"port": 0}]}}}, "spec.ports[0].port"),
    ]:
        errors = user.run("plan", user.write(pod_cluster(space, 1, worker=config)), status=1).stderr
        assert "node type task cannot launch" in errors and words in errors
    assert space.pods() == space.objects("services") == {}


def test_what_the_old_pod_holds_is_free_for_the_new_one(kubernetes, space, user):
    allow_services(kubernetes, space, user)
    quota = {"metadata": {"name": "one"}, "spec": {"hard": {"pods": "1"}}}
    space.call("POST", f"{space.core}/resourcequotas", quota)
    wait_until(lambda: space.objects("resourcequotas")["one"]["status"], "the quota")
    service = {"spec": {"type": "NodePort", "ports": [{"port": 80, "nodePort": 30080}]}}
    up(user, user.write(pod_cluster(space, head={"pod": pod(), "service": service})))
    edited = {"pod": pod(env=[{"name": "V", "value": "2"}]), "service": service}
    actions = user.plan(user.write(pod_cluster(space, head=edited)))
    assert [action["action"] for action in actions] == ["replace"]


def test_what_up_is_yet_to_make_refuses_nothing(space, user):
    provider = {"autoscaler_service_account": {"metadata": {"name": "finch"}}}
    file = pod_cluster(space, head=with_spec(serviceAccountName="finch"), provider=provider)
    assert "warning" not in user.run("plan", user.write(file)).stderr


def test_a_check_without_an_answer_refuses_nothing(kubernetes, space, relay, user):
    file = user.write(pod_cluster(space, head=UNMOUNTABLE))
    relay.interfere = lambda _, path: b"HTTP/1.0 503 Down\r\n\r\n" if "dryRun" in path else None
    assert "could not check that the new nodes can launch" in user.run("plan", file).stderr

    reader = space.account("reader", [{**PODS_ROLE[0], "verbs": ["get", "list"]}])
    log_in(user, {"token": reader}, **kubernetes.cluster)
    assert "warning" not in user.run("plan", file).stderr


def test_an_owner_that_a_label_cannot_hold_is_kept_whole(space, user):
    user.env["USER"] = "_ana_"
    up(user, user.write(pod_cluster(space, 1)))
    notes = [each["metadata"]["annotations"] for each in space.pods().values()]
    owners = [note["v1.tag.clusterhost/clusterhost-owner"] for note in notes]
    assert owners == ["clusterhost-owner=_ana_"] * 2
    assert len({note["v1.tag.clusterhost/clusterhost-life"] for note in notes}) == 1
