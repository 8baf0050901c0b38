"""What a campaign has counted so far."""

import collections
from pathlib import Path
from typing import Any

import attrs

from seqfuzz.fuzz.coverage import Coverage
from seqfuzz.fuzz.documents import FORMAT
from seqfuzz.fuzz.errors import ExitCode
from seqfuzz.fuzz.findings import Finding, Findings
from seqfuzz.fuzz.pair_counts import PairCounts
from seqfuzz.fuzz.plan import Plan
from seqfuzz.oracles.verdict import Verdict
from seqfuzz.strategies.features import Features, ordered

MOST_MOMENTS = 600


@attrs.frozen
class Moment:
    seconds: float
    cases: int
    new: int
    known: int


@attrs.define
class Tally:
    plan: Plan
    findings: Findings
    verdicts: dict[str, collections.Counter[Verdict]] = attrs.field(init=False)
    pairs: dict[str, PairCounts] = attrs.field(init=False)
    route_seconds: collections.Counter[str] = attrs.field(factory=collections.Counter)
    recent: dict[str, None] = attrs.field(factory=dict)  # Routes, with the latest to judge last.
    cases: int = 0
    seconds: float = 0.0
    cpu_seconds: float = 0.0
    interrupted: bool = False
    shrinking: list[str] = attrs.field(factory=list)  # The routes of failures being shrunk.
    unconfirmed: list[Path] = attrs.field(factory=list)
    faults: collections.Counter[str] = attrs.field(factory=collections.Counter)
    coverage: Coverage = attrs.field(factory=Coverage)
    timeline: list[Moment] = attrs.field(factory=lambda: [Moment(0, 0, 0, 0)])
    _moment_seconds: float = 0.25

    def __attrs_post_init__(self) -> None:
        self.verdicts = {route.name: collections.Counter() for route in self.plan.routes}
        self.pairs = {r.name: PairCounts(self.plan.request.scope(r)) for r in self.plan.routes}

    def count(self, route: str, verdict: Verdict, features: Features) -> None:
        self.verdicts[route][verdict] += 1
        self.recent[route] = self.recent.pop(route, None)
        self.coverage.count(route, verdict, features)
        if verdict.is_decided:
            self.pairs[route].count(features)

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
            "interrupted": self.interrupted,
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
        "title": finding.entry.title,
        "diagnosis": finding.entry.diagnosis and attrs.asdict(finding.entry.diagnosis),
        "hits": finding.hits,
        "routes": dict(finding.routes),
    }
