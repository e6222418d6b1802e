"""Our choice of nodes and Ray's, on the same made-up demand."""
import json
import subprocess

from beds import tool_bin
from beds.user import BUILD, SOURCE


def situation(random, nodes, bundles, gpus=True):
    types = {"head": {"resources": {"CPU": 2}, "min_workers": 0, "max_workers": 0}}
    for index in range(random.randint(2, 5)):
        resources = {"CPU": random.choice([2, 4, 8, 16, 64]), "memory": random.choice([8, 32, 128])}
        if gpus and index > 0 and random.random() < 0.5:
            resources["GPU"] = random.choice([1, 4, 8])
        types[f"type{index}"] = {"resources": resources, "min_workers": random.choice([0, 0, 1]),
                                 "max_workers": nodes + random.choice([2, 10, bundles + 1])}
    running = ["head", *random.choices(list(types)[1:], k=nodes)]
    shapes = [{"CPU": random.choice([0.5, 1, 2, 3, 8, 32]),
               **random.choice([{}, {"memory": random.choice([1, 4, 20])}]),
               **random.choice([{}, {}, {"GPU": random.choice([1, 2])} if gpus else {}])}
              for _ in range(random.randint(1, 6))]
    return {
        "types": types,
        "max_workers": nodes + random.choice([5, bundles + 5]),
        "upscaling_speed": random.choice([1, 3, 1000]),
        "nodes": [{"type": kind, "free": {name: random.choice([0, amount / 2, amount])
                                          for name, amount in types[kind]["resources"].items()}}
                  for kind in running],
        "demand": random.choices(shapes, k=bundles),
    }


def _ask(argv, situations):
    lines = "".join(json.dumps(each) + "\n" for each in situations)
    return list(map(json.loads, subprocess.check_output(argv, input=lines, text=True).splitlines()))


def ours(situations):
    return _ask([BUILD / "tests/tools/decide"], situations)


def rays(situations):
    return _ask([tool_bin("ray") / "python", SOURCE / "tests/tools/ray_decide.py"], situations)
