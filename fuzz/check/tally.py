"""What a check has counted so far."""

import collections
from pathlib import Path
from typing import Any

import attrs

from seqfuzz.fuzz.check.plan import CheckPlan
from seqfuzz.fuzz.coverage import Coverage
from seqfuzz.fuzz.documents import FORMAT
from seqfuzz.fuzz.errors import ExitCode
from seqfuzz.fuzz.findings import Finding
from seqfuzz.fuzz.tally import Moment, finding_json
from seqfuzz.fuzz.text import clipped, counted, one_line
from seqfuzz.oracles.verdict import Verdict
from seqfuzz.strategies.features import Feature


@attrs.define(eq=False)
class CheckTally:
    plan: CheckPlan
    verdicts: dict[str, collections.Counter[Verdict]] = attrs.field(factory=dict)
    relations: collections.Counter[Feature] = attrs.field(factory=collections.Counter)
    not_holding: dict[Feature, str] = attrs.field(factory=dict)  # Each with what was seen.
    first_refusal: str = ""
    refused: int = 0
    findings: dict[str, Finding] = attrs.field(factory=dict)
    nodes: dict[str, str] = attrs.field(factory=dict)  # By finding.
    files: dict[str, list[Path]] = attrs.field(factory=dict)
    unconfirmed: list[Path] = attrs.field(factory=list)
    faults: collections.Counter[str] = attrs.field(factory=collections.Counter)
    cautions: list[str] = attrs.field(factory=list)
    coverage: Coverage = attrs.field(factory=Coverage)
    cases: int = 0
    nearest: float = 0.0
    first_result: float | None = None
    seconds: float = 0.0
    cpu_seconds: float = 0.0
    interrupted: bool = False
    timeline: list[Moment] = attrs.field(factory=lambda: [Moment(0, 0, 0, 0)])

    @property
    def now(self) -> Moment:
        new = sum(finding.new for finding in self.findings.values())
        return Moment(round(self.seconds, 2), self.cases, new, len(self.findings) - new)

    @property
    def page(self) -> Path:
        return self.plan.request.out / "report.html"

    @property
    def undecided(self) -> list[str]:
        """The routes that took part, and of which nothing is known."""
        decided = (r for r, counts in self.verdicts.items() if any(v.is_decided for v in counts))
        return sorted(self.verdicts.keys() - decided)

    @property
    def notices(self) -> list[str]:
        notices = [f"Nothing was decided on {route}." for route in self.undecided]
        if self.refused:
            notices.append(
                f"{self.plan.home.route.name} refused {counted(self.refused, 'case')}, which "
                f"--axis or --range may avoid. It first said: {self.first_refusal}"
            )
        notices += (
            f"{relation} does not hold for this model, so it was left out ({seen}). "
            f"`--with {relation}` would make that a finding."
            for relation, seen in self.not_holding.items()
        )
        return [clipped(one_line(notice), 400) for notice in (*notices, *self.cautions)]

    @property
    def exit_code(self) -> ExitCode:
        if self.faults or (not self.findings and len(self.undecided) == len(self.verdicts)):
            return ExitCode.HARNESS_FAULT
        return ExitCode.FOUND if self.now.new else ExitCode.NOTHING_NEW

    def as_json(self) -> dict[str, Any]:
        plan, request = self.plan, self.plan.request
        interface, source = plan.understood.interface, plan.home.loading.source
        return {
            "format": FORMAT,
            "model": {"path": source.path, "format": source.format, "sha256": source.sha256},
            "inputs": {
                p.name: {"dtype": p.dtype, "shape": p.shape, "role": p.role}
                for p in interface.inputs
            },
            "states": {port.name: port.fed_by for port in interface.inputs if port.fed_by},
            "variables": interface.variables,
            "axes": {name: [axis.low, axis.high] for name, axis in interface.axes.items()},
            "random_outputs": [port.name for port in interface.outputs if port.random],
            "seed": request.seed,
            "device": request.device.value,
            "cases": self.cases,
            "refused": self.refused,
            "first_result_seconds": self.first_result and round(self.first_result, 1),
            "seconds": round(self.seconds, 1),
            "cpu_seconds": round(self.cpu_seconds, 1),
            "interrupted": self.interrupted,
            "home": plan.label(plan.home),
            "routes": {
                route: {verdict.value: counts[verdict] for verdict in Verdict}
                for route, counts in self.verdicts.items()
            },
            "left_out": plan.left_out,
            "relations": dict(self.relations),
            "not_holding": list(self.not_holding),
            "budget_used": float(f"{self.nearest:.2g}"),
            "findings": [
                finding_json(finding)
                | {"node": self.nodes[identifier], "files": [*map(str, self.files[identifier])]}
                for identifier, finding in self.findings.items()
            ],
            "unconfirmed": [str(path) for path in self.unconfirmed],
            "harness_faults": list(self.faults),
            "cautions": self.cautions,
            "run_folder": str(request.out),
            "report": str(self.page),
        }
