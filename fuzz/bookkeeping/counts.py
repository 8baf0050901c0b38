"""What any run counts, whether it is a campaign or a check."""

import abc
import collections
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Protocol

import attrs

from seqfuzz.fuzz.bookkeeping.coverage import Coverage
from seqfuzz.fuzz.bookkeeping.options import CampaignOptions
from seqfuzz.fuzz.errors import ExitCode
from seqfuzz.fuzz.findings.ledger import Finding
from seqfuzz.fuzz.store.documents import FORMAT
from seqfuzz.fuzz.store.entry import device_json
from seqfuzz.oracles.stages.stage import Device
from seqfuzz.oracles.verdict import Verdict
from seqfuzz.strategies.features import ordered
from seqfuzz.strategies.text import counted, listed, one_line

MOST_MOMENTS = 600


@attrs.frozen
class Moment:
    seconds: float
    cases: int
    new: int
    known: int


class Planned(Protocol):
    @property
    def request(self) -> CampaignOptions: ...
    @property
    def left_out(self) -> Mapping[str, str]: ...


@attrs.define(eq=False, kw_only=True)
class Counts(abc.ABC):
    plan: Planned
    verdicts: dict[str, collections.Counter[Verdict]] = attrs.field(factory=dict)
    kernels: dict[str, frozenset[str]] = attrs.field(factory=dict)  # That each route reached.
    cases: int = 0
    seconds: float = 0.0
    cpu_seconds: float = 0.0
    interrupted: bool = False
    unconfirmed: list[Path] = attrs.field(factory=list)
    faults: collections.Counter[str] = attrs.field(factory=collections.Counter)
    timeline: list[Moment] = attrs.field(factory=lambda: [Moment(0, 0, 0, 0)])
    _moment_seconds: float = 0.25

    @property
    @abc.abstractmethod
    def title(self) -> str: ...

    @property
    @abc.abstractmethod
    def remarks(self) -> list[str]:
        """What the page says above its findings."""

    @property
    @abc.abstractmethod
    def found(self) -> list[Finding]: ...

    @property
    @abc.abstractmethod
    def coverage(self) -> Coverage: ...

    @property
    @abc.abstractmethod
    def learned_nothing(self) -> bool: ...

    @property
    def owed(self) -> dict[str, str]:
        """What had to be tested and was not, each with the reason. Any of it fails the run."""
        return {}

    @property
    def not_tested(self) -> dict[str, str]:
        """All that was not tested, each with the reason."""
        return {**self.plan.left_out, **self.owed}

    @property
    @abc.abstractmethod
    def gpus(self) -> dict[str, str]:
        """The device of each route that does not run on the CPU."""

    @property
    @abc.abstractmethod
    def packages(self) -> Mapping[str, Mapping[str, str]]:
        """The versions on each route."""

    @property
    def where(self) -> str:
        request, names = self.plan.request, dict.fromkeys(self.gpus.values())
        if request.device is Device.CPU:
            return "CPU" if len(self.gpus) < max(1, len(self.verdicts)) else "; ".join(names)
        return f"GPU ({one_line('; '.join(names))})" if names else "GPU"

    def advance(self, seconds: float) -> None:
        """Note the time. A long run keeps its moments further apart."""
        self.seconds = seconds
        if seconds - self.timeline[-1].seconds >= self._moment_seconds:
            self.timeline.append(self.now)
        if len(self.timeline) > MOST_MOMENTS:
            self.timeline = self.timeline[::2]
            self._moment_seconds *= 2

    @property
    def now(self) -> Moment:
        found = self.found
        new = sum(finding.new for finding in found)
        return Moment(round(self.seconds, 2), self.cases, new, len(found) - new)

    def why_undecided(self, route: str) -> str:
        """Empty if some case on the route agreed or failed."""
        counts = self.verdicts[route]
        if any(verdict.is_decided for verdict in +counts):
            return ""
        reasons = {
            Verdict.UNSUPPORTED: "it does not support {}",
            Verdict.INCONCLUSIVE: "{} could not be judged either way",
        }
        said = [why.format(counted(counts[v], "case")) for v, why in reasons.items() if counts[v]]
        return f"nothing was decided: {listed(said)}" if said else "no case on it came to an end"

    @property
    def page(self) -> Path:
        return self.plan.request.out / "report.html"

    def judged(self, route: str) -> int:
        return self.verdicts[route].total() - self.verdicts[route][Verdict.UNSUPPORTED]

    @property
    def exit_code(self) -> ExitCode:
        if self.faults or self.learned_nothing:
            return ExitCode.HARNESS_FAULT
        if self.now.new or self.unconfirmed:
            return ExitCode.FOUND
        return ExitCode.HARNESS_FAULT if self.owed else ExitCode.NOTHING_NEW

    def as_json(self) -> dict[str, Any]:
        request = self.plan.request
        return {
            "format": FORMAT,
            "seed": request.seed,
            "device": request.device.value,
            "emulated": request.emulated,
            "gpus": self.gpus,
            "cases": self.cases,
            "seconds": round(self.seconds, 1),
            "cpu_seconds": round(self.cpu_seconds, 1),
            "interrupted": self.interrupted,
            "routes": {
                route: {verdict.value: counts[verdict] for verdict in Verdict}
                for route, counts in self.verdicts.items()
            },
            "left_out": self.plan.left_out,
            "not_tested": self.not_tested,
            "findings": [*map(self.finding_json, self.found)],
            "unconfirmed": [str(path) for path in self.unconfirmed],
            "harness_faults": list(self.faults),
            "run_folder": str(request.out),
            "report": str(self.page),
        }

    def finding_json(self, finding: Finding) -> dict[str, Any]:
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
            **device_json(finding.entry),
            "shrunk": finding.entry.shrunk,
            "machine": finding.entry.machine,
            "title": finding.entry.title,
            "diagnosis": finding.entry.diagnosis and attrs.asdict(finding.entry.diagnosis),
            "hits": finding.hits,
            "presumed": finding.presumed,
            "bundled": finding.bundled and finding.bundled.id,
            "routes": dict(finding.routes),
        }
