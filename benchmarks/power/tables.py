"""The results as Markdown."""

import collections
import math
import statistics
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import attrs

from benchmarks.power.trial import Result

GROUPS = {
    "planted": "Planted faults",
    "held-out": "Planted faults that were written after the tuning",
    "serving": "Faults planted in deployed caches",
    "inside": "Faults planted inside known triggers",
    "inside-held-out": "Faults planted inside known triggers, and held out",
    "core": "Real faults on the core routes",
    "other": "Real faults on other routes",
    "old": "Real faults in old releases",
    "deployed": "Real faults in deployed caches",
}


@attrs.frozen
class Row:
    group: str
    route: str
    way: str
    seed: int
    result: Result

    @staticmethod
    def of(fields: dict[str, Any]) -> "Row":
        return Row(
            *(fields[n] for n in ("group", "route", "way", "seed")), Result(**fields["result"])
        )  # type: ignore[call-arg]


def tables(rows: Sequence[Row]) -> Iterator[str]:
    for group, title in GROUPS.items():
        if chosen := [row for row in rows if row.group == group]:
            yield from (f"### {title}", "", *_table(chosen), "")


def _line(*cells: object) -> str:
    return f"| {' | '.join(map(str, cells))} |"


def _median(seconds: Iterable[float | None]) -> str:
    """A trial that did not find the fault counts as endless."""
    median = statistics.median(math.inf if value is None else value for value in seconds)
    return "not found" if math.isinf(median) else f"{median:.0f}"


def _table(rows: Sequence[Row]) -> Iterator[str]:
    ways = sorted({row.way for row in rows}, key=["steered", "pairs", "unsteered", "grid"].index)
    results: dict[tuple[str, str], dict[str, list[Result]]] = {}
    for row in sorted(rows, key=lambda row: (row.route, row.result.fault, row.seed)):
        by_way = results.setdefault((row.result.fault, row.route), collections.defaultdict(list))
        by_way[row.way].append(row.result)
    planted = rows[0].group in ("planted", "held-out", "serving", "inside", "inside-held-out")
    last = ["Cases", "Size", "Entries" if planted else "Without shrinking"]
    yield _line("Fault", "Route", *(way.title() for way in ways), *last)
    yield _line(*["---"] * (2 + len(ways) + len(last)))
    for (fault, route), by_way in results.items():
        times = (_times(by_way[way]) for way in ways)
        details = _details(by_way[ways[0]], planted)
        yield _line(fault.replace("_", " "), f"`{route}`", *times, *details)
    totals = [[row.result for row in rows if row.way == way] for way in ways]
    found = (f"{sum(r.seconds is not None for r in all_)} of {len(all_)}" for all_ in totals)
    single = f"{sum(result.entries == 1 for result in totals[0])} of {len(totals[0])} have one"
    yield _line("**Trials that found it**", "", *found, "", "", single if planted else "")
    medians = (_median(result.seconds for result in all_) for all_ in totals)
    yield _line("**Median**", "", *medians, "", "", "")


def _details(results: Sequence[Result], planted: bool) -> tuple[str, str, str]:
    if not any(result.seconds for result in results):
        return "", "", ""
    cases = _median(result.seconds and result.cases for result in results)
    size = next((result.size for result in results if result.size), "")
    if planted:
        return cases, size, ", ".join(str(result.entries) for result in results)
    return cases, size, _median(r.seconds and r.seconds - r.shrinking for r in results)


def _times(results: Sequence[Result]) -> str:
    if not results:
        return "not run"
    found = sum(result.seconds is not None for result in results)
    partly = f" ({found} of {len(results)})" if 0 < found < len(results) else ""
    return _median(result.seconds for result in results) + partly
