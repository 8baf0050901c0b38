"""A campaign in the terminal: progress on stderr, and the summary."""

import itertools
import shlex
import sys
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Self

from rich.console import Console, Group
from rich.live import Live
from rich.table import Table
from rich.text import Text

from seqfuzz.fuzz.counts import Counts
from seqfuzz.fuzz.entry import Status
from seqfuzz.fuzz.findings.ledger import Finding
from seqfuzz.fuzz.tally import Tally
from seqfuzz.fuzz.text import clock, counted, one_line
from seqfuzz.oracles.verdict import Verdict
from seqfuzz.strategies.features import Feature

LIVE_SECONDS = 0.25
PLAIN_SECONDS = 15
SHOWN_FAULTS = 5
NAMED_ROUTES = 6
NAMED_HOLES = 2
LIVE_ROWS = 12


def console(stderr: bool = False) -> Console:
    """Titles and messages come from users and runtimes, so nothing in them is markup."""
    made = Console(stderr=stderr, markup=False, highlight=False, emoji=False, soft_wrap=True)
    made.width = made.width if made.is_terminal else 120
    return made


class Progress:
    """A live table on a terminal, and a plain line now and then elsewhere."""

    def __init__(self) -> None:
        self._console = console(stderr=True)
        self._live = Live(console=self._console, auto_refresh=False, transient=True)
        self._shown_at, self._noticed = 0.0, 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._live.stop()

    def started(self, tally: Tally) -> None:
        request, self._shown_at, self._noticed = tally.plan.request, tally.seconds, 0
        device = "emulated GPU" if request.emulated else request.device
        cluster = request.launch.scheduler and f"through {one_line(request.launch.scheduler)}"
        self._console.print(
            f"Fuzzing {_listed(list(tally.verdicts))} on {device} "
            f"{cluster or 'with ' + counted(request.workers, 'worker')}, seed {request.seed}"
            + f", shard {request.shard}" * (request.shard.count > 1)
            + f", going on after {counted(tally.cases, 'case')}" * bool(tally.cases)
        )
        for route, gpu in tally.plan.routes.items():
            if gpu:
                self._console.print(f"  {route.name} runs on {one_line(gpu)}")
        print_left_out(self._console, tally.plan.left_out)
        if self._console.is_terminal:
            self._live.start()

    def progressed(self, tally: Tally) -> None:
        for notice in tally.notices[self._noticed :]:
            self._console.print(f"  {one_line(notice)}", style="yellow")
        live, self._noticed = self._console.is_terminal, len(tally.notices)
        if tally.seconds - self._shown_at < (LIVE_SECONDS if live else PLAIN_SECONDS):
            return
        self._shown_at = tally.seconds
        if live:
            recent = list(tally.recent)[-LIVE_ROWS:]
            rows = {route: counts for route, counts in tally.verdicts.items() if route in recent}
            self._live.update(Group(verdict_table(rows), Text(_status(tally))), refresh=True)
        else:
            self._console.print(_status(tally))

    def found(self, finding: Finding) -> None:
        entry = finding.entry
        where = f" (on {one_line(entry.machine)})" if entry.machine else ""
        line = f"{entry.id}  {entry.title}{where}"
        line += f"\n{'':14}{entry.diagnosis.finding}" if entry.diagnosis else ""
        self._console.print(Text.assemble(("new ", "bold red"), line))


def print_summary(out: Console, tally: Tally, can_resume: bool) -> None:
    request, found = tally.plan.request, tally.findings.hit
    ending = "Interrupted after" if tally.interrupted else "Done in"
    out.print(
        f"\n{ending} {clock(tally.seconds)}: {counted(tally.cases, 'case')} on {tally.where}, "
        f"{tally.cpu_seconds:,.0f} CPU seconds, seed {request.seed}\n"
    )
    out.print(verdict_table(tally.verdicts), soft_wrap=False)
    _print_pairs(out, tally)
    for name, cases in tally.machines.items():
        out.print(f"  {one_line(name)} judged {counted(cases, 'case')}")
    for notice in tally.notices:
        out.print(f"  {one_line(notice)}", style="yellow")
    new = [finding for finding in found if finding.new]
    ignored = sum(finding.entry.status is Status.IGNORED for finding in found)
    known = f"{len(found) - len(new)} known" + (f", of which {ignored} ignored" if ignored else "")
    out.print(f"\n{counted(len(new), 'new finding')}, {known}", style="bold")
    for finding in found:
        out.print(finding_line(finding))
    if tally.explained or tally.presumed:
        out.print(
            f"Of {counted(tally.failures, 'failure')}, a known bug predicts {tally.explained:,}. "
            f"For {tally.presumed:,} it is presumed, because they go away with its trigger."
        )
    print_troubles(out, tally.unconfirmed, tally.faults, request.out)
    if not tally.full_disk:
        out.print(f"\nReport: {tally.page}\nNext: {_next_command(tally)}")
        if tally.interrupted and can_resume:
            out.print(f"To go on: {resume_command(tally)}")
        elif tally.has_backlog:
            out.print(f"To finish shrinking: {resume_command(tally)} --duration 5m")
    print_not_tested(out, tally)


def resume_command(tally: Tally) -> str:
    return f"{program()} run --resume {shlex.quote(str(tally.plan.request.out))}"


def print_troubles(
    out: Console, unconfirmed: list[Path], faults: Counter[str], folder: Path
) -> None:
    if unconfirmed:
        what = counted(len(unconfirmed), "failure")
        problem = "could not be confirmed in a fresh process, or not in time"
        out.print(f"\n{what} {problem}, which fails this run:", style="bold red")
        out.print(f"  {unconfirmed[0]}" + (" and others" if unconfirmed[1:] else ""))
    if faults:
        out.print(f"\nHarness faults, which are not findings (see {folder}):", style="bold red")
        for message, count in faults.most_common(SHOWN_FAULTS):
            out.print(f"  {count} x {one_line(message)[:300]}")


def _print_pairs(out: Console, tally: Tally) -> None:
    table = Table("route", "pairs judged", box=None, pad_edge=False, padding=(0, 0, 0, 1))
    table.columns[0].no_wrap = table.columns[1].no_wrap = True
    table.columns[1].justify = "right"
    table.add_column("largest holes", overflow="fold")
    for route, pairs in tally.pairs.items():
        if tally.judged(route) and pairs.possible:
            share = f"{100 * pairs.judged // len(pairs.possible)}% of {len(pairs.possible):,}"
            holes = itertools.starmap(_hole_words, list(pairs.holes().items())[:NAMED_HOLES])
            table.add_row(route, share, ", ".join(holes) or "none")
    if table.rows:
        out.print()
        out.print(table, soft_wrap=False)


def _hole_words(feature: Feature, others: list[Feature]) -> str:
    return f"{feature} + {others[0] if len(others) == 1 else counted(len(others), 'other')}"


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
    return [f"{', '.join(names)}: {reason}" for reason, names in grouped.items()]


def print_left_out(out: Console, left_out: Mapping[str, str]) -> None:
    for line in _by_reason(left_out):
        out.print(f"  left out {line}", style="yellow")


def _listed(routes: list[str]) -> str:
    return ", ".join(routes) if len(routes) <= NAMED_ROUTES else counted(len(routes), "route")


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


def _next_command(tally: Tally) -> str:
    found, corpus = tally.findings.hit, tally.plan.request.corpus
    if tally.faults or tally.learned_nothing:
        return f"{program()} routes"
    if not found:
        return f"{program()} run --duration 1h"
    elsewhere = [] if corpus == Path("corpus") else ["--corpus", str(corpus)]
    waiting = any(finding.entry.status is Status.NEW for finding in found)
    command = ["triage"] if waiting else ["show", found[0].entry.id]
    return f"{program()} {shlex.join([*command, *elsewhere])}"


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


def _status(tally: Tally) -> str:
    request, found = tally.plan.request, tally.findings.hit
    new = sum(finding.new for finding in found)
    parts = [
        clock(tally.seconds) + (f" of {clock(request.duration)}" if request.duration else ""),
        counted(tally.cases, "case") + (f" of {request.cases:,}" if request.cases else ""),
        f"{new} new, {len(found) - new} known",
        *(["emulated"] if request.emulated else []),
        *([counted(tally.lanes, "lane")] if request.launch.scheduler else []),
        *([f"shrinking on {', '.join(sorted(set(tally.shrinking)))}"] if tally.shrinking else []),
        *([counted(tally.faults.total(), "harness fault")] if tally.faults else []),
        *(["stopping"] if tally.interrupted else []),
    ]
    return " | ".join(parts)
