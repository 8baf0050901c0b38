"""NNSmith and seqfuzz on ONNX Runtime, in turns, so that both meet the same machine."""

import json
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.speed.campaigns import ORT, NotMeasured, Summary, Trees, campaign, rate
from seqfuzz.fuzz.installation import environments

PACKAGE = "nnsmith==0.1.0"
TURNS, SECONDS = 4, 20
# Its first run tries out each operator, and keeps the answers.
GIVE_UP_SECONDS = SECONDS + 180


def compare(versions: Trees) -> Iterator[str]:
    python = environments.create("nnsmith", [PACKAGE], None).python
    theirs, ours = [], {name: list[Summary]() for name in versions}
    for seed in range(1, TURNS + 1):
        theirs.append(_nnsmith_rate(python, seed))
        for name, tree in versions.items():
            ours[name].append(campaign(ORT, SECONDS, seed=seed, tree=tree))
    if not any(theirs):
        raise NotMeasured("NNSmith ran no case on ONNX Runtime")
    yield f"{PACKAGE}: {_best(theirs, 'cases')}"
    for name, runs in ours.items():
        for what in ("cases", "models"):
            rates = [rate(run, what) for run in runs]
            yield f"{name}: {_best(rates, what)}: {max(rates) / max(theirs):.2f} times as many"


def _best(rates: list[float], what: str) -> str:
    each = ", ".join(f"{r:.1f}" if r else "failed" for r in rates)
    return f"{max(rates):.1f} {what} per CPU-second, the best of {each}"


def _nnsmith_rate(python: Path, seed: int) -> float:
    """Zero if it stalls, or dies on an assertion of its own."""
    command = [python, "-P", Path(__file__).with_name("nnsmith_loop.py"), str(SECONDS), str(seed)]
    with tempfile.TemporaryDirectory() as scratch:
        try:
            output = subprocess.check_output(
                [str(part) for part in command],
                cwd=scratch,
                stdin=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                timeout=GIVE_UP_SECONDS,
            )
        except subprocess.SubprocessError:
            return 0.0
    counts = json.loads(output.splitlines()[-1])
    return float(counts["cases"] / counts["cpu_seconds"])
