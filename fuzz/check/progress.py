"""What a check has counted so far."""

import collections
from pathlib import Path
from typing import Any

import attrs

from seqfuzz.fuzz.bookkeeping.counts import Counts
from seqfuzz.fuzz.bookkeeping.coverage import Coverage
from seqfuzz.fuzz.check.preparation import CheckPlan
from seqfuzz.fuzz.findings.ledger import Finding
from seqfuzz.fuzz.installation.model_files import PART
from seqfuzz.oracles.user_model.fidelity import Fidelity
from seqfuzz.oracles.user_model.judge import Judgement
from seqfuzz.oracles.verdict import Verdict
from seqfuzz.strategies.features import Feature, ordered
from seqfuzz.strategies.text import clipped, counted, listed, one_line
from seqfuzz.strategies.user_model.case import UserCase
from seqfuzz.strategies.user_model.interface import Source
from seqfuzz.strategies.user_model.moves import Move, length_of, moves_in, obstacles


@attrs.define(eq=False)
class CheckTally(Counts):
    plan: CheckPlan
    relations: collections.Counter[Feature] = attrs.field(factory=collections.Counter)
    not_holding: dict[Feature, str] = attrs.field(factory=dict)  # Each with what was seen.
    first_refusal: str = ""
    refused: int = 0
    findings: dict[str, Finding] = attrs.field(factory=dict)
    nodes: dict[str, dict[str, None]] = attrs.field(factory=dict)  # By finding, in order.
    files: dict[str, list[Path]] = attrs.field(factory=dict)
    cautions: list[str] = attrs.field(factory=list)
    # By route: the outputs that were judged, why it was given no more cases, and why its located
    # faults may hide others.
    compared: dict[str, set[str]] = attrs.field(factory=lambda: collections.defaultdict(set))
    dropped: dict[str, str] = attrs.field(factory=dict)
    hidden: dict[str, str] = attrs.field(factory=dict)
    gave_up: str = ""  # Why the check ended before its time.
    _coverage: Coverage = attrs.field(factory=Coverage)
    nearest: float = 0.0
    first_result: float | None = None
    decided: int = 0  # Cases, on a route other than the primary one.
    cut_short: int = 0  # Cases of which the primary route refused a later call.
    moves: collections.Counter[Move] = attrs.field(factory=collections.Counter)
    longest: int = 0  # The positions in a stream.
    doubts: collections.Counter[str] = attrs.field(factory=collections.Counter)
    fidelity: dict[str, Fidelity] = attrs.field(factory=dict)  # By route, like the next two.
    in_effect: dict[str, dict[str, str]] = attrs.field(factory=dict)
    versions: dict[str, dict[str, str]] = attrs.field(factory=dict)

    def note(self, case: UserCase, judged: Judgement) -> None:
        """What a judged case adds to the account of the check."""
        plan, output = self.plan, Fidelity.output_of(case)
        others = [outcome for host, outcome in judged.outcomes.items() if host is not plan.primary]
        self.decided += any(outcome.verdict.is_decided for outcome in others)
        if judged.outcomes[plan.primary].verdict.is_decided:
            self.moves.update(moves_in(case))
            self.longest = max(self.longest, length_of(case))
        for host, outcome in judged.outcomes.items():
            label = plan.label(host)
            self.in_effect[label], self.versions[label] = host.in_effect, host.worker.versions()
            if outcome.verdict is Verdict.INCONCLUSIVE and outcome.message:
                self.doubts[f"{label}, since {outcome.message}"] += 1
            if output and host is not plan.primary and (case.against or host.route.in_float32):
                fidelity = self.fidelity.setdefault(label, Fidelity(output))
                fidelity.add(case, judged.results[plan.primary], judged.results[host])

    @property
    def met_only_itself(self) -> bool:
        """Whether one runtime ran one file, if with several settings."""
        own = self.plan.label(self.plan.primary)
        return self.verdicts.keys() <= {own, f"{own}-default"}

    @property
    def packages(self) -> dict[str, dict[str, str]]:
        return self.versions

    @property
    def gpus(self) -> dict[str, str]:
        return {host.route.name: gpu for host, gpu in self.plan.gpus.items() if gpu}

    @property
    def title(self) -> str:
        return f"seqfuzz check of {Path(self.plan.request.source.path).name}"

    @property
    def remarks(self) -> list[str]:
        untested = (f"Not tested: {what}: {why}" for what, why in self.not_tested.items())
        return [*self.notices, *map(one_line, untested)]

    @property
    def found(self) -> list[Finding]:
        return list(self.findings.values())

    @property
    def coverage(self) -> Coverage:
        return self._coverage

    @property
    def undecided(self) -> list[str]:
        """The routes that took part, and of which nothing is known."""
        return [route for route in self.verdicts if self.why_undecided(route)]

    @property
    def owed(self) -> dict[str, str]:
        plan, primary = self.plan, self.plan.label(self.plan.primary)
        others = self.verdicts.keys() - {primary}
        owed = {r: f"it cannot load the model: {plan.left_out[r]}" for r in sorted(plan.unloaded)}
        owed |= {r: self.why_undecided(r) for r in self.undecided if r != primary or not others}
        owed |= self.dropped
        if self.met_only_itself and not plan.primary_only:
            owed["agreement between routes"] = (
                f"no second route ran, so {primary} was compared only with itself. "
                "Name its source with --against. "
                f"If this is all you want, give --routes {plan.primary.route.name}"
            )
        unused = (r for r in ordered(plan.request.required) if not self.relations[r])
        return owed | {f"--with {relation}": "no case with it was judged" for relation in unused}

    @property
    def not_tested(self) -> dict[str, str]:
        untested = super().not_tested
        if self.gave_up:
            untested["the remaining cases"] = self.gave_up
        for route, why in self.hidden.items():
            untested[f"other nodes on {route}"] = clipped(f"a finding may hide theirs: {why}", 300)
        case = self.plan.blank
        for move, why in obstacles(*case.sides).items():
            if why or not self.moves[move]:
                untested[move] = why or "no case with it was judged"
        for part in self.plan.model.described.facts.get("parts", ()):
            if part != case.source.part:
                advice = f"Add {PART}{part} to the path."
                untested[f"its part {part}"] = f"this was {case.source.part}. {advice}"
        fed = {port.fed_by for port in case.interface.inputs}
        for port in case.interface.outputs:
            if case.against and port.name not in case.against.outputs:
                if port.name not in fed:
                    untested[f"the output {port.name}"] = (
                        "it matches none of the source's: see --match"
                    )
                continue
            missing = [route for route in self._comparing if port.name not in self.compared[route]]
            if port.random:
                untested[f"the values of {port.name}"] = "a random operator leads to them"
            elif missing:
                untested[f"the output {port.name} on {listed(missing)}"] = (
                    "no case could judge it. It may be too sensitive to rounding, which --range "
                    "or --inputs can cure"
                )
        return untested

    @property
    def _comparing(self) -> list[str]:
        """The routes on which some output was judged, and that stayed to the end."""
        return [r for r in self.verdicts if self.compared[r] and r not in self.dropped]

    @property
    def notices(self) -> list[str]:
        notices, primary = [], self.plan.label(self.plan.primary)
        if self.refused:
            notices.append(
                f"{primary} refused {counted(self.refused, 'case')}, which "
                f"--axis or --range may avoid. It first said: {self.first_refusal}"
            )
        if self.cut_short:
            notices.append(
                f"{counted(self.cut_short, 'case')} ended early, where {primary} refused a call. "
                f"It first said: {self.first_refusal}"
            )
        notices += (
            f"{counted(n, 'case')} inconclusive on {why}." for why, n in self.doubts.items()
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
        nodes = [*self.nodes[identifier]]
        where = {"node": nodes[0] if nodes else "", "nodes": nodes, "files": files}
        return super().finding_json(finding) | where

    def as_json(self) -> dict[str, Any]:
        plan = self.plan
        interface, against = plan.understood.interface, plan.against
        matched = against and {n: getattr(against, n) for n in ("inputs", "outputs", "states")}
        return super().as_json() | {
            "model": _model_json(plan.blank.source),
            "against": against and _model_json(against.source),
            "matched": matched,
            "compression": interface.compression and attrs.asdict(interface.compression),
            "settings": list(plan.request.pinned),
            "in_effect": self.in_effect,
            "versions": self.versions,
            "fidelity": {route: found.as_json() for route, found in self.fidelity.items()},
            "served": {move.name.lower(): count for move, count in self.moves.items()},
            "longest_stream": self.longest,
            "inconclusive": dict(self.doubts),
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
            "home": plan.label(plan.primary),
            "relations": dict(self.relations),
            "not_holding": list(self.not_holding),
            "budget_used": float(f"{self.nearest:.2g}"),
            "cautions": self.cautions,
        }


def _model_json(source: Source) -> dict[str, str]:
    return {name: getattr(source, name) for name in ("path", "format", "sha256", "part")}
