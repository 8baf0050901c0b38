"""Runs the trials, keeps each one's results in a file as it ends, and prints the tables."""

import argparse
import concurrent.futures
import fnmatch
import json
import multiprocessing
import sys
from pathlib import Path

import attrs

from benchmarks.power.subjects import RELEASES, SUBJECTS, Subject
from benchmarks.power.tables import Row, tables
from benchmarks.power.ways import WAYS, measure
from seqfuzz.fuzz.errors import BadInput
from seqfuzz.fuzz.store.documents import FORMAT


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("make bench-power", description=__doc__)
    parser.add_argument("--only", default="*", help="groups, routes or faults, with commas [all]")
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=["steered", "unsteered", "grid"])
    parser.add_argument("--seeds", nargs="+", type=int, help="[1; for real faults 1 2 3]")
    parser.add_argument("--workers", type=int, default=2, help="trials at a time [2]")
    parser.add_argument("--results", type=Path, help="trials that this file has are not run again")
    return parser.parse_args()


def _is_named(subject: Subject, patterns: str) -> bool:
    names = [subject.group, subject.route, *subject.faults]
    return any(fnmatch.filter(names, pattern) for pattern in patterns.split(","))


def main() -> int:
    given, failures = parse_arguments(), 0
    stored = (
        given.results.read_text().splitlines() if given.results and given.results.exists() else []
    )
    rows = [Row.of(json.loads(line)) for line in stored]
    done = {(row.result.fault, row.way, row.seed) for row in rows}
    trials = [
        (subject, way, seed)
        for way in given.ways
        for subject in SUBJECTS
        if _is_named(subject, given.only)
        for seed in (
            [0] if way == "grid" else given.seeds or ([1] if subject.planted else [1, 2, 3])
        )
        if (subject.faults[0], way, seed) not in done
    ]
    context = multiprocessing.get_context("spawn")
    with concurrent.futures.ProcessPoolExecutor(
        given.workers, context, max_tasks_per_child=1
    ) as pool:
        running = {pool.submit(measure, *trial): trial for trial in trials}
        for future in concurrent.futures.as_completed(running):
            subject, way, seed = running[future]
            try:
                new = [Row(subject.group, subject.route, way, seed, r) for r in future.result()]
            except (BadInput, RuntimeError) as error:
                name = subject.environment
                advice = f" Run: seqfuzz env create {name} {RELEASES[name]}" if name else ""
                print(
                    f"not measured: {', '.join(subject.faults)}: {error}{advice}", file=sys.stderr
                )
                failures += 1
                continue
            rows += new
            for row in new:
                print(way, seed, row.result, file=sys.stderr, flush=True)
                if given.results:
                    with given.results.open("a") as file:
                        print(json.dumps({"format": FORMAT, **attrs.asdict(row)}), file=file)
    print("\n".join(tables(rows)))
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
