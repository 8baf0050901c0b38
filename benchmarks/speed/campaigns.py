"""Campaigns as a user runs them, each with a scratch copy of the shipped corpus."""

import contextlib
import json
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import psutil

from benchmarks.memory import held_by
from seqfuzz.fuzz.errors import ExitCode
from seqfuzz.fuzz.store.corpus import BUNDLED
from seqfuzz.oracles.process.meter import Work

ORT = "onnx/onnxruntime"
CORE = f"torch,keras,openvino,{ORT},onnx/openvino"
OURS = (Work.DRAW, Work.REFERENCE, Work.BUILD, Work.TRANSPORT)
COLUMNS = tuple(work for work in Work if work not in (Work.IMPORT, Work.ATTRIBUTE))
CHECKOUT = Path(__file__).parents[2]
LOOK_EVERY = 10  # Seconds. Adding up the processes' memory takes a while.

Summary = dict[str, Any]
Trees = dict[str, Path]  # The versions of seqfuzz to measure, by what the tables call them.


class NotMeasured(Exception):
    pass


@contextlib.contextmanager
def trees(baseline: str) -> Iterator[Trees]:
    """This checkout, after the git revision `baseline` if there is one."""
    with tempfile.TemporaryDirectory() as folder:
        if baseline:
            command = ["git", "archive", f"--output={folder}/tree.tar", "--end-of-options"]
            if subprocess.run([*command, baseline], cwd=CHECKOUT, check=False).returncode:
                raise NotMeasured(f"git has no revision {baseline!r}")
            subprocess.run(["tar", "-xf", "tree.tar"], cwd=folder, check=True)
        yield ({baseline: Path(folder)} if baseline else {}) | {"This checkout": CHECKOUT}


def campaign(
    routes: str,
    seconds: float,
    workers: int = 1,
    seed: int = 0,
    tree: Path = CHECKOUT,
    corpus: Path | None = None,
) -> Summary:
    """Its summary, with `memory`: the proportional set size of its processes over time, in MiB."""
    with tempfile.TemporaryDirectory() as scratch:
        corpus = corpus or shutil.copytree(BUNDLED, Path(scratch, "corpus"))
        options = [f"--routes={routes}", f"--duration={seconds}", f"--workers={workers}"]
        options += [f"--seed={seed}", f"--corpus={corpus}", f"--out={scratch}/run"]
        command = [sys.executable, "-m", "seqfuzz", "run", *options]
        process = psutil.Popen(
            command, cwd=tree, stdout=subprocess.DEVNULL, stderr=subprocess.STDOUT
        )
        memory = list(_memory_until_the_end(process))
        if process.returncode > ExitCode.FOUND:
            raise NotMeasured(f"`seqfuzz run --routes {routes}` exits {process.returncode}")
        return {**json.loads(Path(scratch, "run/run.json").read_text()), "memory": memory}


def _memory_until_the_end(process: psutil.Popen) -> Iterator[int]:
    while not psutil.wait_procs([process], timeout=LOOK_EVERY)[0]:
        with contextlib.suppress(psutil.Error):
            yield held_by(process) // 2**20


def rate(summary: Summary, what: str = "cases") -> float:
    """For each CPU-second, without importing the runtime."""
    count = summary.get(what, summary["cases"])  # A baseline may have one case for each model.
    return float(count / (summary["cpu_seconds"] - summary["cpu_split"][Work.IMPORT]))


def own_share(summary: Summary) -> float:
    """Of the time that went neither to imports nor to failures."""
    ours = sum(summary["cpu_split"][work] for work in OURS)
    return float(ours / (ours + summary["cpu_split"][Work.RUNTIME]))


def cells(*values: object) -> str:
    return f"| {' | '.join(map(str, values))} |"


def header(*names: object) -> str:
    return f"{cells(*names)}\n{'|---' * len(names)}|"


def row(name: str, summary: Summary) -> str:
    seconds = dict(summary["cpu_split"])
    seconds[Work.SHRINK] += seconds[Work.ATTRIBUTE]
    split = (f"{1000 * seconds[work] / summary['cases']:,.1f}" for work in COLUMNS)
    rates = (f"{rate(summary, what):.3g}" for what in ("cases", "models"))
    return cells(name, *rates, *split, f"{own_share(summary):.0%}")


def heading() -> str:
    parts = (f"{work.title()}, ms" for work in COLUMNS)
    return header("Route", "Cases per CPU-second", "Models", *parts, "Our share")
