"""What a check has counted so far."""

import collections
from pathlib import Path
from typing import Any

import attrs

from seqfuzz.fuzz.check.plan import CheckPlan
from seqfuzz.fuzz.counts import Counts
from seqfuzz.fuzz.coverage import Coverage
from seqfuzz.fuzz.findings.ledger import Finding
from seqfuzz.fuzz.text import clipped, counted, one_line
from seqfuzz.strategies.features import Feature


@attrs.define(eq=False)
class CheckTally(Counts):
    plan: CheckPlan
    relations: collections.Counter[Feature] = attrs.field(factory=collections.Counter)
    not_holding: dict[Feature, str] = attrs.field(factory=dict)  # Each with what was seen.
    first_refusal: str = ""
    refused: int = 0
    findings: dict[str, Finding] = attrs.field(factory=dict)
    nodes: dict[str, str] = attrs.field(factory=dict)  # By finding.
    files: dict[str, list[Path]] = attrs.field(factory=dict)
    cautions: list[str] = attrs.field(factory=list)
    _coverage: Coverage = attrs.field(factory=Coverage)
    nearest: float = 0.0
    first_result: float | None = None

    @property
    def gpus(self) -> dict[str, str]:
        return {host.route.name: gpu for host, gpu in self.plan.gpus.items() if gpu}

    @property
    def title(self) -> str:
        return f"seqfuzz check of {Path(self.plan.request.source.path).name}"

    @property
    def remarks(self) -> list[str]:
        left_out = (f"Left out {route}: {reason}" for route, reason in self.plan.left_out.items())
        return [*left_out, *self.notices]

    @property
    def found(self) -> list[Finding]:
        return list(self.findings.values())

    @property
    def coverage(self) -> Coverage:
        return self._coverage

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
    def learned_nothing(self) -> bool:
        return not self.findings and len(self.undecided) == len(self.verdicts)

    def finding_json(self, finding: Finding) -> dict[str, Any]:
        identifier = finding.entry.id
        files = [*map(str, self.files[identifier])]
        return super().finding_json(finding) | {"node": self.nodes[identifier], "files": files}

    def as_json(self) -> dict[str, Any]:
        plan = self.plan
        interface, source = plan.understood.interface, plan.home.loading.source
        return super().as_json() | {
            "model": {"path": source.path, "format": source.format, "sha256": source.sha256},
            "inputs": {
                p.name: {"dtype": p.dtype, "shape": p.shape, "role": p.role}
                for p in interface.inputs
            },
            "states": {port.name: port.fed_by for port in interface.inputs if port.fed_by},
            "variables": interface.variables,
            "axes": {name: [axis.low, axis.high] for name, axis in interface.axes.items()},
            "random_outputs": [port.name for port in interface.outputs if port.random],
            "refused": self.refused,
            "first_result_seconds": self.first_result and round(self.first_result, 1),
            "home": plan.label(plan.home),
            "relations": dict(self.relations),
            "not_holding": list(self.not_holding),
            "budget_used": float(f"{self.nearest:.2g}"),
            "cautions": self.cautions,
        }
