"""The parts of a summary in the terminal that campaigns, checks and replays share."""

import shlex
import sys
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from rich.console import Console
from rich.table import Table
from rich.text import Text

from seqfuzz.fuzz.bookkeeping.counts import Counts
from seqfuzz.fuzz.findings.ledger import Finding
from seqfuzz.fuzz.store.entry import Status
from seqfuzz.oracles.verdict import Verdict
from seqfuzz.strategies.text import counted, one_line

PLAIN_SECONDS = 15
SHOWN_FAULTS = 5
NAMED_FIRST = 8  # The reason for a longer list comes before it.


def console(stderr: bool = False) -> Console:
    """Titles and messages come from users and runtimes, so nothing in them is markup."""
    made = Console(stderr=stderr, markup=False, highlight=False, emoji=False, soft_wrap=True)
    made.width = made.width if made.is_terminal else 120
    return made


def print_troubles(
    out: Console, unconfirmed: list[Path], faults: Counter[str], folder: Path
) -> None:
    if unconfirmed:
        what = counted(len(unconfirmed), "failure")
        problem = "could not be confirmed (no time was left, or a fresh process did not fail)"
        out.print(f"\n{what} {problem}, which fails this run:", style="bold red")
        out.print(f"  {unconfirmed[0]}" + (" and others" if unconfirmed[1:] else ""))
    if faults:
        out.print(f"\nHarness faults, which are not findings (see {folder}):", style="bold red")
        for message, count in faults.most_common(SHOWN_FAULTS):
            out.print(f"  {count} x {one_line(message)[:300]}")


def print_not_tested(out: Console, counts: Counts) -> None:
    """A summary ends with this."""
    owed = counts.owed
    excused = {what: why for what, why in counts.not_tested.items() if what not in owed}
    for heading, style, reasons in (
        ("Not tested:", "yellow", excused),
        ("Not tested, which fails this run:", "bold red", owed),
    ):
        if reasons:
            out.print(f"\n{heading}", style=style)
            for line in _by_reason(reasons):
                out.print(f"  {line}")


def _by_reason(reasons: Mapping[str, str]) -> list[str]:
    grouped: dict[str, list[str]] = {}
    for what, reason in reasons.items():
        grouped.setdefault(one_line(reason), []).append(one_line(what))
    return [
        f"{', '.join(names)}: {reason}"
        if len(names) <= NAMED_FIRST
        else f"{reason} ({len(names)}): {', '.join(names)}"
        for reason, names in grouped.items()
    ]


def print_left_out(out: Console, left_out: Mapping[str, str]) -> None:
    for line in _by_reason(left_out):
        out.print(f"  left out {line}", style="yellow")


def finding_line(finding: Finding) -> Text:
    entry = finding.entry
    label = ("known", "dim")
    if finding.new:
        label = ("back " if entry.status is Status.FIXED else "new  ", "bold red")
    routes = f" on {len(finding.routes)} routes" if len(finding.routes) > 1 else ""
    remarks = [counted(finding.hits, "hit") + routes]
    remarks += [f"{finding.presumed:,} presumed"] * bool(finding.presumed)
    remarks += ["ignored"] * (entry.status is Status.IGNORED)
    remarks += ["flaky"] * entry.flaky + ["not fully shrunk"] * (not entry.shrunk)
    remarks += [one_line(entry.hardware.gpu or "")] * entry.hardware.emulated
    described = f"{one_line(entry.id)}  {one_line(entry.title)}"
    line = Text.assemble("  ", label, f" {described}", (f"  ({', '.join(remarks)})", "dim"))
    for said in bundled_lines(finding):
        line.append(f"\n{'':8}{said}")
    return line


def bundled_lines(finding: Finding) -> list[str]:
    if (known := finding.bundled) is None:
        return []
    title = f": {known.title}" * (known.title != finding.entry.title)
    lines = [f"seqfuzz's own corpus has it as {known.id} ({known.status}){title}"]
    return [*map(one_line, filter(None, [*lines, known.note, known.upstream]))]


def program() -> str:
    """seqfuzz as the user can type it: `make` does not put its environment on the path."""
    python = Path(sys.executable)
    shown = python.relative_to(Path.cwd()) if python.is_relative_to(Path.cwd()) else python
    if python.with_name("seqfuzz").exists():
        return shlex.quote(str(shown.with_name("seqfuzz")))
    return f"{shlex.quote(str(shown))} -m seqfuzz"


def verdict_table(verdicts: Mapping[str, Counter[Verdict]]) -> Table:
    """The rows of the routes that have any verdict."""
    table = Table("route", box=None, pad_edge=False, padding=(0, 0, 0, 1))
    table.columns[0].no_wrap = True
    for verdict in Verdict:
        table.add_column(verdict.value, justify="right", no_wrap=True)
    for route, counts in verdicts.items():
        if not counts:
            continue
        styles = {v: ("red" if v.is_failure else "") if counts[v] else "dim" for v in Verdict}
        table.add_row(route, *(Text(f"{counts[v]:,}", styles[v]) for v in Verdict))
    return table
