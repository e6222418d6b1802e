"""Node types are chosen as Ray chooses them, but for the differences in docs/autoscaler.md."""
import random

from beds.deciders import ours, rays, situation


def both(gpus):
    situations = [situation(random.Random(seed), seed % 7, 1 + seed % 40, gpus)
                  for seed in range(400)]
    return [(given, our["launches"], their["launches"])
            for given, our, their in zip(situations, ours(situations), rays(situations))]


def test_without_gpus_the_choice_is_rays():
    results = both(gpus=False)
    assert sum(bool(our) for _, our, _ in results) > 250
    assert [seed for seed, (_, our, their) in enumerate(results) if our != their] == []


def test_with_gpus_it_differs_only_by_launching_fewer_gpu_nodes():
    differences = [result for result in both(gpus=True) if result[1] != result[2]]
    assert 0 < len(differences) < 100
    for given, our, their in differences:
        with_gpus = [name for name, type in given["types"].items() if "GPU" in type["resources"]]
        assert sum(our.get(name, 0) for name in with_gpus) <= sum(
            their.get(name, 0) for name in with_gpus) > 0, given
