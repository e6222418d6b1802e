"""The providers in tests/plugins, and cluster files for them."""
import subprocess
from contextlib import contextmanager

from beds.user import BUILD, SOURCE

PLUGINS = BUILD / "tests/plugins"
MOCK, STARTER, FOLDERS, POOL, REMOTE = (
    PLUGINS / f"{name}.so" for name in ["mock", "starter", "folders", "pool", "remote"])


def cluster_file(user, provider, workers=2, node_config=None, **keys):
    return user.write({
        "cluster_name": "real",
        "provider": provider,
        "max_workers": workers,
        "available_node_types": {
            "head": {"node_config": {}},
            "Worker.1": {
                "node_config": node_config or {}, "min_workers": workers, "max_workers": workers},
        },
        "head_node_type": "head",
        **keys,
    })


def mock_machines(user):
    """The ids of the machines that the mock's service really has."""
    return {record.parent.name for record in user.home.glob("machines/*/machine.json")}


@contextmanager
def running_pool(env, *flags, script=SOURCE / "examples/rest-pool/pool.py"):
    """Starts the example pool, puts its token in `env`, and yields its URL."""
    env["POOL_TOKEN"] = "open-sesame"
    with subprocess.Popen([script, "--port", "0", *flags], env=env, stdout=subprocess.PIPE,
                          text=True) as pool:
        try:
            yield pool.stdout.readline().split()[-1]
        finally:
            pool.terminate()
