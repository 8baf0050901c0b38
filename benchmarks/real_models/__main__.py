"""`seqfuzz check --against` on public models: `make bench-check [DURATION=1m] [ONLY=t5,mistakes]`.

It keeps the models, their exporters and the exports in ~/.cache/seqfuzz-models, about 8 GB.
"""

import argparse
import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import psutil

from benchmarks.memory import held_by
from benchmarks.real_models.files import MODELS, Model, prepare

FINDING_SECONDS = 120
LOOK_EVERY = 1.0  # Seconds. Adding up the processes' memory takes a while.


def check(model: Model, artifact: Path, duration: str, until_found: bool = False) -> dict[str, Any]:
    """Its summary, with the exit code, its processes' peak memory, and when it found a fault."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "seqfuzz", "check", str(artifact), *model.flags, "--json"]
        command += [f"--against={model.source}", f"--duration={duration}", "--seed=1"]
        command += [f"--corpus={folder}/corpus", f"--out={folder}/run"]
        started, peak, reported, found = time.monotonic(), 0, None, None
        with Path(folder, "said").open("w+") as said:
            process = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=said)
            while process.poll() is None:
                time.sleep(LOOK_EVERY)
                with contextlib.suppress(psutil.Error):
                    peak = max(peak, held_by(process))
                if reported is None and "Narrowing it down" in Path(said.name).read_text():
                    reported = time.monotonic() - started
                if found is None and any(Path(folder).glob("corpus/*/*.json")):
                    found = time.monotonic() - started
                    if until_found and found < FINDING_SECONDS:
                        process.terminate()
            said.seek(0)
            if process.returncode not in (0, 1):
                print(said.read(), file=sys.stderr)
        summary = Path(folder, "run/run.json")
        facts = json.loads(summary.read_text()) if summary.exists() else {}
        return facts | {
            "code": process.returncode,
            "peak": peak,
            "reported": reported,
            "found": found,
        }


def row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def healthy(models: list[Model], files: set[str], duration: str) -> bool:
    columns = (
        "Exit",
        "First result",
        "Cases",
        "Inconclusive",
        "Top-1",
        "Error",
        "Budget used",
        "Peak",
    )
    row("Model", "Artifact", *columns)
    row(*["---"] * (2 + len(columns)))
    passed = True
    for model in models:
        for artifact in (file for file in model.artifacts if file.name in files or not files):
            done = check(model, artifact, duration)
            passed &= done["code"] == 0
            if not (closeness := list(done.get("fidelity", {}).values())):
                row(model.name, artifact.name, done["code"])
                continue
            row(
                *(model.name, artifact.name, done["code"], f"{done['first_result_seconds']} s"),
                *(done["cases"], sum(done["inconclusive"].values())),
                ", ".join(f"{c['top1']:.1%}" for c in closeness if c["top1"] is not None),
                ", ".join(f"{c['mean']:.1g}" for c in closeness),
                *(f"{done['budget_used']:.0%}", f"{done['peak'] / 1e9:.1f} GB"),
            )
    return passed


def broken(models: list[Model], files: set[str]) -> bool:
    os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
    from benchmarks.real_models.mistakes import MISTAKES

    row("Model", "Artifact", "Mistake", "Reported after", "Shrunk and stored", "The finding needs")
    row(*["---"] * 6)
    passed = True
    for model in models:
        own = (mistake for mistake in MISTAKES if mistake.model == model.name)
        for mistake in (mistake for mistake in own if mistake.artifact in files or not files):
            with tempfile.TemporaryDirectory() as folder:
                path = mistake.write(model.folder / mistake.artifact, Path(folder))
                done = check(model, path, f"{FINDING_SECONDS}s", until_found=True)
            passed &= bool(done["found"]) and (done["reported"] or done["found"]) < FINDING_SECONDS
            needs = [
                f["title"].partition(", with ")[2] or "nothing" for f in done.get("findings", ())
            ]
            after = (
                f"{done[key]:.0f} s" if done[key] else "never" for key in ("reported", "found")
            )
            row(model.name, mistake.artifact, mistake.name, *after, needs[0] if needs else "")
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(prog="make bench-check", description=__doc__)
    parser.add_argument("--duration", default="1m", help="for each healthy artifact [1m]")
    parser.add_argument("--only", default="", help="models, files, healthy or mistakes [all]")
    given = parser.parse_args()
    only = set(given.only.split(",")) - {""}
    models = [model for model in MODELS if model.name in only] or list(MODELS)
    files, parts = {name for name in only if "." in name}, only & {"healthy", "mistakes"}
    if unknown := only - files - parts - {model.name for model in MODELS}:
        parser.error(f"--only: there is no {', '.join(sorted(unknown))}")
    for model in models:
        prepare(model)
    passed = parts == {"mistakes"} or healthy(models, files, given.duration)
    if parts != {"healthy"}:
        print()
        passed &= broken(models, files)
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
