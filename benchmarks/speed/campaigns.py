"""Campaigns as a user runs them, each with a scratch copy of the shipped corpus."""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from seqfuzz.fuzz.errors import ExitCode
from seqfuzz.fuzz.store.corpus import BUNDLED
from seqfuzz.oracles.process.meter import Work

ORT = "onnx/onnxruntime"
CORE = f"torch,keras,openvino,{ORT},onnx/openvino"
OURS = (Work.DRAW, Work.REFERENCE, Work.BUILD, Work.TRANSPORT)
COLUMNS = tuple(work for work in Work if work not in (Work.IMPORT, Work.ATTRIBUTE))

Summary = dict[str, Any]


class NotMeasured(Exception):
    pass


def campaign(routes: str, seconds: float, workers: int = 1, seed: int = 0) -> Summary:
    with tempfile.TemporaryDirectory() as scratch:
        corpus = shutil.copytree(BUNDLED, Path(scratch, "corpus"))
        options = [f"--routes={routes}", f"--duration={seconds}", f"--workers={workers}"]
        options += [f"--seed={seed}", f"--corpus={corpus}", f"--out={scratch}/run"]
        command = [sys.executable, "-m", "seqfuzz", "run", "--json", *options]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode > ExitCode.FOUND:
        raise NotMeasured(f"`seqfuzz run --routes {routes}` exits {done.returncode}")
    return dict(json.loads(done.stdout))


def rate(summary: Summary) -> float:
    """Cases per CPU-second, without importing the runtime."""
    return float(summary["cases"] / (summary["cpu_seconds"] - summary["cpu_split"][Work.IMPORT]))


def own_share(summary: Summary) -> float:
    """Of the time that went neither to imports nor to failures."""
    ours = sum(summary["cpu_split"][work] for work in OURS)
    return float(ours / (ours + summary["cpu_split"][Work.RUNTIME]))


def row(name: str, summary: Summary) -> str:
    seconds = dict(summary["cpu_split"])
    seconds[Work.SHRINK] += seconds[Work.ATTRIBUTE]
    split = (f"{1000 * seconds[work] / summary['cases']:,.1f}" for work in COLUMNS)
    return f"| {name} | {rate(summary):.3g} | {' | '.join(split)} | {own_share(summary):.0%} |"


def heading() -> str:
    names = ["Route", "Cases per CPU-second", *(f"{w.title()}, ms" for w in COLUMNS), "Our share"]
    return f"| {' | '.join(names)} |\n{'|---' * len(names)}|"
