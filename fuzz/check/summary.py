"""A check in the terminal."""

import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

from rich.console import Console
from rich.text import Text

from seqfuzz.fuzz.check.faults.failing import Failing
from seqfuzz.fuzz.check.preparation import CheckPlan
from seqfuzz.fuzz.check.progress import CheckTally
from seqfuzz.fuzz.check.statement import conclusion, conditions, understanding
from seqfuzz.fuzz.findings.ledger import Finding
from seqfuzz.fuzz.report.screen import LABEL_WIDTH
from seqfuzz.fuzz.report.terminal import (
    PLAIN_SECONDS,
    console,
    finding_line,
    print_left_out,
    print_not_tested,
    print_troubles,
    program,
    verdict_table,
)
from seqfuzz.strategies.text import clipped, clock, counted, listed, one_line


class CheckProgress:
    """On stderr."""

    def __init__(self) -> None:
        self._out, self._shown_at = console(stderr=True), 0.0

    def loading(self) -> None:
        self._out.print("Loading the model, and trying which inputs it takes…", style="dim")

    def understood(self, plan: CheckPlan) -> None:
        _print_labelled(self._out, understanding(plan))
        self._out.print(
            "Correct this with --state, --axis, --range, --constant, --role, --shape or --match.",
            style="dim",
        )

    def started(self, tally: CheckTally) -> None:
        plan, (primary, *others) = tally.plan, tally.verdicts
        primary = "the source" if plan.against else primary
        against = f"{listed(others)} against {primary}" if others else f"{primary} against itself"
        self._out.print(f"\nChecking {against} on {tally.where}, seed {plan.request.seed}")
        print_left_out(self._out, plan.left_out)

    def progressed(self, tally: CheckTally) -> None:
        if tally.cases and (not self._shown_at or tally.seconds - self._shown_at >= PLAIN_SECONDS):
            self._shown_at, now = tally.seconds, tally.now
            counts = f"{counted(now.cases, 'case')} | {now.new} new, {now.known} known"
            self._out.print(f"{clock(tally.seconds)} | {counts}")

    def investigating(self, route: str, failing: Failing) -> None:
        seen = clipped(one_line(failing.outcome.message), 200)
        self._out.print(f"{route}: {failing.outcome.verdict} ({seen}). Narrowing it down…")

    def found(self, finding: Finding, tally: CheckTally) -> None:
        label = ("new ", "bold red") if finding.new else ("known ", "dim")
        self._out.print(
            Text.assemble(label, f"{finding.entry.id}  {one_line(finding.entry.title)}")
        )


def print_check_summary(out: Console, tally: CheckTally) -> None:
    request, now = tally.plan.request, tally.now
    first = f", the first after {tally.first_result:.1f} s" if tally.first_result else ""
    ending = "Stopped early after" if tally.gave_up else "Done in"
    out.print(
        f"\n{'Interrupted after' if tally.interrupted else ending} {clock(tally.seconds)}: "
        f"{counted(tally.cases, 'case')} on {tally.where}{first}, seed {request.seed}\n"
    )
    tested = list(tally.verdicts.items())[bool(tally.plan.against) :]
    out.print(verdict_table(dict(tested)), soft_wrap=False)
    for notice in tally.notices:
        out.print(f"  {notice}", style="yellow")
    out.print()
    _print_labelled(out, conditions(tally) | _by_position(tally))
    if tally.relations:
        applied = (f"{relation} {count:,}" for relation, count in tally.relations.items())
        out.print(f"\nCases that also had to agree with themselves: {', '.join(sorted(applied))}")
    if tally.nearest:
        out.print(f"Routes that agreed used at most {tally.nearest:.0%} of the budget.")
    if tally.plan.against and not request.routes:
        out.print("The model ran on its own runtime. --routes adds others.")
    out.print(f"\n{one_line(conclusion(tally))}", style="bold")
    out.print(f"{counted(now.new, 'new finding')}, {now.known} known", style="bold")
    for identifier, finding in tally.findings.items():
        out.print(finding_line(finding))
        _print_labelled(out, _about(tally, identifier), indent=8)
    print_troubles(out, tally.unconfirmed, tally.faults, request.out)
    out.print(f"\nReport: {tally.page}")
    if tally.findings:
        elsewhere = [] if request.corpus == Path("corpus") else ["--corpus", str(request.corpus)]
        command = shlex.join(["show", next(iter(tally.findings)), *elsewhere])
        out.print(f"Next: {program()} {command}")
    print_not_tested(out, tally)


def _by_position(tally: CheckTally) -> dict[str, list[str]]:
    """The mean error up to each length. The report plots it."""
    lines = []
    for route, found in tally.fidelity.items():
        spans = sorted(found.spans.items())[::-2][::-1]
        lines += [f"{route}: {', '.join(f'{span.mean:.1g} up to {n}' for n, span in spans)}"] * (
            len(spans) > 1
        )
    return {"By length": lines}


def _about(tally: CheckTally, identifier: str) -> dict[str, list[str]]:
    entry = tally.findings[identifier].entry
    assert entry.origin is not None
    lines = {
        "Node": [*tally.nodes[identifier]],
        "Evidence": [entry.origin.evidence],
        "Diagnosis": [entry.diagnosis.finding if entry.diagnosis else ""],
        "Cut out": [", ".join(map(str, tally.files[identifier]))],
    }
    if tally.plan.request.anonymise:
        lost = "NO: the fault did not survive. These files hold your own names and weights."
        lines["Anonymised"] = ["Yes, and the fault survives." if entry.origin.anonymised else lost]
    return {label: found for label, found in lines.items() if any(found)}


def _print_labelled(out: Console, lines: Mapping[str, Sequence[str]], indent: int = 0) -> None:
    for label, found in lines.items():
        for index, line in enumerate(found):
            heading = f"{'':{indent}}{'' if index else label:{LABEL_WIDTH}}"
            out.print(Text.assemble((heading, "cyan"), one_line(line)))
