"""The ways of looking for a fault that are compared."""

from benchmarks.power.grid import run_grid
from benchmarks.power.subjects import Subject
from benchmarks.power.trial import Result, run_trial
from seqfuzz.fuzz.campaign.steering.recipes import parse_steering

WAYS = {"steered": "pairs,corpus", "pairs": "pairs", "unsteered": "none", "grid": ""}


def measure(subject: Subject, way: str, seed: int) -> list[Result]:
    if way == "grid":
        return run_grid(subject)
    return run_trial(subject, seed, parse_steering(WAYS[way]), further=way == "steered")
