"""What a campaign has counted so far."""

import collections
from collections.abc import Mapping
from typing import Any

import attrs

from seqfuzz.fuzz.bookkeeping.counts import Counts, Moment
from seqfuzz.fuzz.bookkeeping.coverage import Coverage
from seqfuzz.fuzz.campaign.plan import Plan
from seqfuzz.fuzz.campaign.steering.pair_counts import Packed, PairCounts, SavedPairs, unpack
from seqfuzz.fuzz.errors import ExitCode
from seqfuzz.fuzz.findings.hits import Basis
from seqfuzz.fuzz.findings.ledger import Finding, Findings
from seqfuzz.fuzz.store.entry import Entry
from seqfuzz.oracles.backends.routes import ROUTES
from seqfuzz.oracles.process.meter import Work
from seqfuzz.oracles.verdict import Verdict
from seqfuzz.strategies.features import Feature, ordered
from seqfuzz.strategies.text import listed

MOST_MESSAGES = 200
FAIR_TURN = 10  # Cases that a route took.
FRUITLESS_TURNS = 25  # Its own cases that it refused. After so many in a row, it is given up.


@attrs.frozen(eq=False)
class SavedRoute:
    verdicts: dict[Verdict, int]
    seconds: float
    pairs: SavedPairs
    failed: dict[Feature, int]
    gpu: str | None = None
    refused: int = 0
    kernels: frozenset[str] = frozenset()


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
    bases: dict[str, dict[Basis, int]] = attrs.field(factory=dict)  # Of each id's hits.
    models: int | None = None


@attrs.define(eq=False)
class Tally(Counts):
    plan: Plan
    findings: Findings
    pairs: dict[str, PairCounts] = attrs.field(factory=dict)
    route_seconds: dict[str, float] = attrs.field(factory=dict)
    # Cases that were drawn for the route, and that it did not support.
    refused: collections.Counter[str] = attrs.field(factory=collections.Counter)
    recent: dict[str, None] = attrs.field(factory=dict)  # Routes, with the latest to judge last.
    spent: dict[Work, float] = attrs.field(factory=lambda: dict.fromkeys(Work, 0.0))
    full_disk: str = ""  # A path on the disk that ended the campaign.
    lanes: int = 0
    models: int = 0  # Fewer than the cases, where one was compiled for several scripts.
    machines: collections.Counter[str] = attrs.field(factory=collections.Counter)  # Their cases.
    notices: list[str] = attrs.field(factory=list)
    shrinking: list[str] = attrs.field(factory=list)  # The routes of failures being shrunk.
    has_backlog: bool = False  # Whether failures wait for more time.
    _failed: dict[str, collections.Counter[Feature]] = attrs.field(factory=dict)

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

    def count_kernels(self, route: str, kernels: frozenset[str]) -> int:
        """Return how many of them no route had reached."""
        unseen = kernels.difference(*self.kernels.values())
        if kernels:
            self.kernels[route] = kernels.union(self.kernels.get(route, ()))
        return len(unseen)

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
                *(counts, self.route_seconds[route], self.pairs[route].save()),
                *(self._failed[route], self.gpus.get(route), self.refused[route]),
                kernels=self.kernels.get(route, frozenset()),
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
            bases={
                f.entry.id: {Basis.EXPLAINED: f.explained, Basis.PRESUMED: f.presumed}
                for f in found
            },
            models=self.models,
        )

    def add(self, saved: SavedTally, new: Mapping[str, Entry]) -> None:
        """Take in all but the clock and the timeline, with the entries that were new to the run."""
        self.cases += saved.cases
        self.models += saved.cases if saved.models is None else saved.models
        self.cpu_seconds += saved.cpu_seconds
        self.count_time(saved.spent)
        self.machines.update(saved.machines)
        for route, counted in saved.routes.items():
            self.admit(route)
            self.verdicts[route].update(counted.verdicts)
            if counted.gpu and not self.plan.routes.get(ROUTES[route]):
                self.plan.routes[ROUTES[route]] = counted.gpu
            self.route_seconds[route] += counted.seconds
            self.refused[route] += counted.refused
            self.pairs[route].add(counted.pairs)
            self.count_kernels(route, counted.kernels)
            self._failed[route].update(counted.failed)
        for message, times in saved.faults.items():
            self.count_fault(message, times)
        gone = []
        for identifier, hits in saved.hits.items():
            if finding := self.findings.take_over(identifier, hits, new.get(identifier)):
                bases = collections.Counter(saved.bases.get(identifier))
                finding.explained += bases[Basis.EXPLAINED]
                finding.presumed += bases[Basis.PRESUMED]
            else:
                gone.append(identifier)
        if gone:
            self.notice(f"the hits of {listed(gone)} are left out, as the corpus has no such entry")

    @property
    def packages(self) -> dict[str, dict[str, str]]:
        return {
            route: each for route, each in self.plan.versions.items() if self.verdicts.get(route)
        }

    @property
    def gpus(self) -> dict[str, str]:
        return {route.name: gpu for route, gpu in self.plan.routes.items() if gpu}

    @property
    def not_reached(self) -> list[str]:
        return [route for route in self.verdicts if not self.judged(route)]

    @property
    def title(self) -> str:
        return "seqfuzz campaign"

    @property
    def remarks(self) -> list[str]:
        remarks = list(self.notices)
        if self.not_reached:
            remarks.append(f"Not reached, so nothing was judged on: {', '.join(self.not_reached)}")
        if left_out := self.plan.left_out:
            remarks.append(f"Left out: {', '.join(left_out)}. The reasons are in run.json.")
        return [*remarks, *(f"{route} fails this run: {why}" for route, why in self.owed.items())]

    @property
    def owed(self) -> dict[str, str]:
        """Routes that were named, or that had a fair turn. A short campaign owes no other."""
        request = self.plan.request
        # A shard may get none of a route's cases. Merging the shards holds them to it.
        named = {r.name for r, must in request.routes.items() if must and request.shard.count == 1}
        due = (route for route in self.verdicts if route in named or self._had_a_turn(route))
        return {route: why for route in due if (why := self.why_undecided(route))}

    def _had_a_turn(self, route: str) -> bool:
        return self.judged(route) >= FAIR_TURN or self.refused[route] >= FRUITLESS_TURNS

    @property
    def not_tested(self) -> dict[str, str]:
        undecided = {route: why for route in self.verdicts if (why := self.why_undecided(route))}
        unreached = dict.fromkeys(
            self.not_reached, "the campaign ended before a case was judged there"
        )
        return {**self.plan.left_out, **undecided, **unreached, **self.owed}

    @property
    def failures(self) -> int:
        return sum(
            n for counts in self.verdicts.values() for v, n in counts.items() if v.is_failure
        )

    @property
    def explained(self) -> int:
        return sum(finding.explained for finding in self.found)

    @property
    def presumed(self) -> int:
        return sum(finding.presumed for finding in self.found)

    @property
    def found(self) -> list[Finding]:
        return self.findings.hit

    @property
    def learned_nothing(self) -> bool:
        return all(map(self.why_undecided, self.verdicts))

    @property
    def exit_code(self) -> ExitCode:
        return ExitCode.BAD_INPUT if self.full_disk else super().exit_code

    def as_json(self) -> dict[str, Any]:
        request = self.plan.request
        return super().as_json() | {
            "models": self.models,
            "with": list(ordered(request.required)),
            "without": list(ordered(request.unwanted)),
            "settings": list(request.pinned),
            "cpu_split": {work.value: round(self.spent[work], 2) for work in Work},
            "shard": str(request.shard),
            "machines": dict(self.machines),
            "route_seconds": {
                route: round(self.route_seconds[route], 1) for route in self.verdicts
            },
            "kernels": {route: sorted(names) for route, names in self.kernels.items()},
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
            "explained": self.explained,
            "presumed": self.presumed,
            "not_reached": self.not_reached,
            "notices": self.notices,
        }
