"""Campaigns on all routes: where a long one's time goes, what it finds, and a short one's reach."""

import datetime
import math
import shutil
import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.power.subjects import SUBJECTS
from benchmarks.power.trial import is_same_bug
from benchmarks.speed.campaigns import Summary, Trees, campaign, cells, header
from seqfuzz.fuzz.store.corpus import BUNDLED, load_corpus
from seqfuzz.fuzz.store.entry import Status
from seqfuzz.oracles.backends.routes import ROUTES
from seqfuzz.oracles.process.meter import Work

FAULTS = [fault for subject in SUBJECTS if not subject.environment for fault in subject.entries]
SLOWEST, MEMORY_PARTS = 10, 6
DEFAULT_SECONDS = 120


def without_the_faults(tree: Path, seconds: float, corpus: Path, seed: int = 1) -> Summary:
    """A campaign that knows every bug but the benchmark's. `found` has their CPU seconds."""
    known = load_corpus([shutil.copytree(BUNDLED, corpus)]).entries
    hidden = {path: e for path, e in known.items() if {e.id, e.duplicate_of} & {*FAULTS}}
    for path in hidden:
        path.unlink()
    started = datetime.datetime.now(datetime.UTC)
    summary = campaign("*", seconds, seed=seed, tree=tree, corpus=corpus)
    found = dict.fromkeys(FAULTS, math.inf)
    for entry in (e for e in load_corpus([corpus]).entries.values() if e.status is Status.NEW):
        elapsed = (datetime.datetime.fromisoformat(entry.found) - started).total_seconds()
        for fault in (f.duplicate_of or f.id for f in hidden.values() if is_same_bug(f, entry)):
            found[fault] = min(found[fault], elapsed * summary["cpu_seconds"] / summary["seconds"])
    return summary | {"found": found}


def long_run(trees: Trees, seconds: float) -> Iterator[str]:
    runs = {}
    for name, tree in trees.items():
        with tempfile.TemporaryDirectory() as scratch:
            runs[name] = without_the_faults(tree, seconds, Path(scratch, "corpus"))
    yield from tables(runs)


def tables(runs: dict[str, Summary]) -> Iterator[str]:
    measures = {name: _measures(run) for name, run in runs.items()}
    yield header("All routes, one worker", *runs)
    for measure in next(iter(measures.values())):
        yield cells(measure, *(each[measure] for each in measures.values()))
    yield "\n" + header("Verdicts a second", *runs)
    first = next(iter(runs.values()))
    for route in sorted(first["routes"], key=lambda name: _rate(first, name))[:SLOWEST]:
        yield cells(f"`{route}`", *(f"{_rate(run, route):.2g}" for run in runs.values()))


def _measures(run: Summary) -> dict[str, str]:
    cpu, times, memory = run["cpu_seconds"], sorted(run["found"].values()), run["memory"]
    step, median = math.ceil(len(memory) / MEMORY_PARTS) or 1, statistics.median(times)
    means = (statistics.mean(memory[i : i + step]) for i in range(0, len(memory), step))
    shares = {"Imports": Work.IMPORT, "Known failures": Work.ATTRIBUTE, "Shrinking": Work.SHRINK}
    return {
        "CPU seconds": f"{cpu:,.0f}",
        "Cases": f"{run['cases']:,}",
        "Models": f"{run.get('models', run['cases']):,}",
        **{name: f"{run['cpu_split'][work] / cpu:.1%}" for name, work in shares.items()},
        "Distinct bugs met": str(len(run["findings"])),
        f"Found, of {len(times)} real faults": str(sum(map(math.isfinite, times))),
        "Their CPU seconds": ", ".join(f"{time:,.0f}" for time in times if math.isfinite(time)),
        "The median of all": f"{median:,.0f}" if math.isfinite(median) else "not reached",
        "Mean MiB in each sixth": ", ".join(f"{mean:,.0f}" for mean in means),
        "Peak MiB": f"{max(memory, default=0):,}",
    }


def _rate(run: Summary, route: str) -> float:
    """With what failures cost, and without imports. The seconds are scaled to CPU time."""
    judged = sum(run["routes"][route].values()) - run["routes"][route]["unsupported"]
    return float(
        judged and judged / run["route_seconds"][route] * run["seconds"] / run["cpu_seconds"]
    )


def reach(trees: Trees) -> Iterator[str]:
    for name, tree in trees.items():
        run = campaign("*", DEFAULT_SECONDS, workers=2, seed=1, tree=tree)
        runtime = {route: ROUTES[route].runtime.stage.name for route in run["routes"]}
        reached = {runtime[route] for route in runtime.keys() - set(run["not_reached"])}
        missed = sorted(set(runtime.values()) - reached)
        yield (
            f"{name}: two minutes on two cores reach {len(reached)} runtimes, and miss "
            f"{', '.join(missed) or 'none'}. The peak is {max(run['memory']):,} MiB."
        )
