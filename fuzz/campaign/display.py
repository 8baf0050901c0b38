"""A campaign in the terminal: progress on stderr, and the summary."""

import collections
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Self

from rich.console import Console, Group
from rich.live import Live
from rich.table import Table
from rich.text import Text

from seqfuzz.fuzz.campaign.tally import Tally
from seqfuzz.fuzz.findings.ledger import Finding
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
from seqfuzz.fuzz.store.entry import Status
from seqfuzz.oracles.verdict import Verdict
from seqfuzz.strategies.text import clock, counted, one_line

LIVE_SECONDS = 0.25
NAMED_ROUTES = 6
NAMED_HOLES = 3
LIVE_ROWS = 12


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
    out.print(*_table_notes(tally), sep="\n", style="dim")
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
            f"Of {counted(tally.failures, 'failure')}, {tally.explained:,} gave just the result of "
            f"a bug above. Another {tally.presumed:,} are presumed to be one, since they pass "
            "without the features that it needs."
        )
    print_troubles(out, tally.unconfirmed, tally.faults, request.out)
    if not tally.full_disk:
        out.print(f"\nReport: {tally.page}\nNext: {_next_command(tally)}")
        if tally.interrupted and can_resume:
            out.print(f"To go on: {resume_command(tally)}")
        elif tally.has_backlog:
            out.print(
                f"To fuzz on, and shrink what still waits: {resume_command(tally)} --duration 5m"
            )
    print_not_tested(out, tally)


def resume_command(tally: Tally) -> str:
    return f"{program()} run --resume {shlex.quote(str(tally.plan.request.out))}"


def _table_notes(tally: Tally) -> Iterator[str]:
    totals = sum(tally.verdicts.values(), collections.Counter[Verdict]())
    if totals.total() - totals[Verdict.UNSUPPORTED] > tally.cases:
        yield "Some cases ran on several routes, and count once on each."
    if totals[Verdict.INCONCLUSIVE]:
        yield "inconclusive: rounding alone could change the result, so it was not judged."
    if totals[Verdict.UNSUPPORTED]:
        yield "unsupported: the route's runtime documents that it cannot run that case."


def _print_pairs(out: Console, tally: Tally) -> None:
    table = Table("route", "tested", box=None, pad_edge=False, padding=(0, 0, 0, 1))
    table.columns[0].no_wrap = table.columns[1].no_wrap = True
    table.columns[1].justify = "right"
    table.add_column("least tested features", overflow="fold")
    for route, pairs in tally.pairs.items():
        if tally.judged(route) and pairs.possible:
            share = f"{100 * pairs.judged // len(pairs.possible)}% of {len(pairs.possible):,}"
            table.add_row(route, share, ", ".join([*pairs.holes()][:NAMED_HOLES]) or "none")
    if table.rows:
        out.print("\nMany bugs need two features at once. A longer run tests more of these pairs:")
        out.print(table, soft_wrap=False)


def _listed(routes: list[str]) -> str:
    return ", ".join(routes) if len(routes) <= NAMED_ROUTES else counted(len(routes), "route")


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
