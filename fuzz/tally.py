"""What a campaign has counted so far."""

import collections
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import attrs

from seqfuzz.fuzz.coverage import Coverage
from seqfuzz.fuzz.documents import FORMAT
from seqfuzz.fuzz.entry import Entry
from seqfuzz.fuzz.errors import ExitCode
from seqfuzz.fuzz.findings import Finding, Findings
from seqfuzz.fuzz.pair_counts import Packed, PairCounts, SavedPairs, unpack
from seqfuzz.fuzz.plan import Plan
from seqfuzz.fuzz.text import listed
from seqfuzz.oracles.meter import Work
from seqfuzz.oracles.routes import ROUTES
from seqfuzz.oracles.verdict import Verdict
from seqfuzz.strategies.features import Feature, ordered

MOST_MOMENTS = 600
MOST_MESSAGES = 200


@attrs.frozen
class Moment:
    seconds: float
    cases: int
    new: int
    known: int


@attrs.frozen(eq=False)
class SavedRoute:
    verdicts: dict[Verdict, int]
    seconds: float
    pairs: SavedPairs
    failed: dict[Feature, int]


@attrs.frozen(eq=False)
class SavedTally:
    cases: int
    seconds: float
    cpu_seconds: float
    spent: dict[Work, float]
    routes: dict[str, SavedRoute]
    hits: dict[str, dict[str, int]]  # By id, and by route.
    new: tuple[str, ...]
    faults: dict[str, int]
    machines: dict[str, int]
    timeline: tuple[Moment, ...]


@attrs.define
class Tally:
    plan: Plan
    findings: Findings
    verdicts: dict[str, collections.Counter[Verdict]] = attrs.field(factory=dict)
    pairs: dict[str, PairCounts] = attrs.field(factory=dict)
    route_seconds: dict[str, float] = attrs.field(factory=dict)
    recent: dict[str, None] = attrs.field(factory=dict)  # Routes, with the latest to judge last.
    cases: int = 0
    seconds: float = 0.0
    cpu_seconds: float = 0.0
    spent: dict[Work, float] = attrs.field(factory=lambda: dict.fromkeys(Work, 0.0))
    interrupted: bool = False
    full_disk: str = ""  # A path on the disk that ended the campaign.
    lanes: int = 0
    machines: collections.Counter[str] = attrs.field(factory=collections.Counter)  # Their cases.
    notices: list[str] = attrs.field(factory=list)
    shrinking: list[str] = attrs.field(factory=list)  # The routes of failures being shrunk.
    unconfirmed: list[Path] = attrs.field(factory=list)
    has_backlog: bool = False  # Whether failures wait for more time.
    faults: collections.Counter[str] = attrs.field(factory=collections.Counter)
    timeline: list[Moment] = attrs.field(factory=lambda: [Moment(0, 0, 0, 0)])
    _failed: dict[str, collections.Counter[Feature]] = attrs.field(factory=dict)
    _moment_seconds: float = 0.25

    def __attrs_post_init__(self) -> None:
        for route in self.plan.routes:
            self.admit(route.name)

    def admit(self, route: str) -> None:
        if route not in self.verdicts:
            self.verdicts[route], self._failed[route] = collections.Counter(), collections.Counter()
            self.pairs[route] = PairCounts(self.plan.request.scope(ROUTES[route]))
            self.route_seconds[route] = 0.0

    def count(self, route: str, verdict: Verdict, features: Packed) -> None:
        self.verdicts[route][verdict] += 1
        self.recent[route] = self.recent.pop(route, None)
        if verdict.is_decided:
            self.pairs[route].count(features)
        if verdict.is_failure:
            self._failed[route].update(unpack(features))

    def count_time(self, spent: Mapping[Work, float]) -> None:
        for work, seconds in spent.items():
            self.spent[work] += seconds

    def count_fault(self, message: str, times: int = 1) -> None:
        fits = message in self.faults or len(self.faults) < MOST_MESSAGES
        self.faults[message if fits else "further faults, with other messages"] += times

    def notice(self, text: str) -> None:
        if len(self.notices) < MOST_MESSAGES:
            self.notices.append(text)

    @property
    def coverage(self) -> Coverage:
        coverage = Coverage()
        for route, pairs in self.pairs.items():
            coverage.tried.update({(route, f): n for f, n in pairs.singles.items()})
            coverage.failed.update({(route, f): n for f, n in self._failed[route].items()})
        return coverage

    def save(self) -> SavedTally:
        found = self.findings.hit
        routes = {
            route: SavedRoute(
                counts, self.route_seconds[route], self.pairs[route].save(), self._failed[route]
            )
            for route, counts in self.verdicts.items()
        }
        return SavedTally(
            *(self.cases, self.seconds, self.cpu_seconds, dict(self.spent), routes),
            hits={finding.entry.id: finding.routes for finding in found},
            new=tuple(finding.entry.id for finding in found if finding.new),
            faults=self.faults,
            machines=self.machines,
            timeline=tuple(self.timeline),
        )

    def add(self, saved: SavedTally, new: Mapping[str, Entry]) -> None:
        """Take in all but the clock and the timeline, with the entries that were new to the run."""
        self.cases += saved.cases
        self.cpu_seconds += saved.cpu_seconds
        self.count_time(saved.spent)
        self.machines.update(saved.machines)
        for route, counted in saved.routes.items():
            self.admit(route)
            self.verdicts[route].update(counted.verdicts)
            self.route_seconds[route] += counted.seconds
            self.pairs[route].add(counted.pairs)
            self._failed[route].update(counted.failed)
        for message, times in saved.faults.items():
            self.count_fault(message, times)
        hits = saved.hits.items()
        if gone := [i for i, routes in hits if not self.findings.take_over(i, routes, new.get(i))]:
            self.notice(f"the hits of {listed(gone)} are left out, as the corpus has no such entry")

    def advance(self, seconds: float) -> None:
        """Note the time. A long campaign keeps its moments further apart."""
        self.seconds = seconds
        if seconds - self.timeline[-1].seconds >= self._moment_seconds:
            self.timeline.append(self.now)
        if len(self.timeline) > MOST_MOMENTS:
            self.timeline = self.timeline[::2]
            self._moment_seconds *= 2

    @property
    def now(self) -> Moment:
        found = self.findings.hit
        new = sum(finding.new for finding in found)
        return Moment(round(self.seconds, 2), self.cases, new, len(found) - new)

    @property
    def page(self) -> Path:
        return self.plan.request.out / "report.html"

    def judged(self, route: str) -> int:
        return self.verdicts[route].total() - self.verdicts[route][Verdict.UNSUPPORTED]

    @property
    def not_reached(self) -> list[str]:
        return [route for route in self.verdicts if not self.judged(route)]

    @property
    def exit_code(self) -> ExitCode:
        if self.full_disk:
            return ExitCode.BAD_INPUT
        if self.faults or not self.cases:
            return ExitCode.HARNESS_FAULT
        found = any(finding.new for finding in self.findings.hit)
        return ExitCode.FOUND if found else ExitCode.NOTHING_NEW

    def as_json(self) -> dict[str, Any]:
        request = self.plan.request
        return {
            "format": FORMAT,
            "seed": request.seed,
            "device": request.device.value,
            "with": list(ordered(request.required)),
            "without": list(ordered(request.unwanted)),
            "cases": self.cases,
            "seconds": round(self.seconds, 1),
            "cpu_seconds": round(self.cpu_seconds, 1),
            "cpu_split": {work.value: round(self.spent[work], 2) for work in Work},
            "interrupted": self.interrupted,
            "shard": str(request.shard),
            "machines": dict(self.machines),
            "routes": {
                route: {verdict.value: counts[verdict] for verdict in Verdict}
                for route, counts in self.verdicts.items()
            },
            "route_seconds": {
                route: round(self.route_seconds[route], 1) for route in self.verdicts
            },
            "steer": sorted(request.steer),
            "pairs": {
                route: {
                    "possible": len(pairs.possible),
                    "judged": pairs.judged,
                    "holes": pairs.holes(),
                }
                for route, pairs in self.pairs.items()
                if self.judged(route)
            },
            "not_reached": self.not_reached,
            "left_out": self.plan.left_out,
            "findings": [*map(finding_json, self.findings.hit)],
            "unconfirmed": [str(path) for path in self.unconfirmed],
            "harness_faults": list(self.faults),
            "notices": self.notices,
            "run_folder": str(request.out),
            "report": str(self.page),
        }


def finding_json(finding: Finding) -> dict[str, Any]:
    return {
        "id": finding.entry.id,
        "path": str(finding.path),
        "new": finding.new,
        "status": finding.entry.status.value,
        "route": finding.entry.route,
        "stage": finding.entry.stage,
        "verdict": finding.entry.failure.verdict.value,
        "features": list(ordered(finding.entry.features)),
        "gpu_only": finding.entry.gpu_only,
        "machine": finding.entry.machine,
        "title": finding.entry.title,
        "diagnosis": finding.entry.diagnosis and attrs.asdict(finding.entry.diagnosis),
        "hits": finding.hits,
        "routes": dict(finding.routes),
    }
