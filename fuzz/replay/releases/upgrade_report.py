"""The comparison of two installations, as lines and as JSON."""

from collections.abc import Iterator
from typing import Any

import click

from seqfuzz.fuzz.campaign.plan import Request
from seqfuzz.fuzz.errors import ExitCode
from seqfuzz.fuzz.replay.releases.upgrade import Change, Compared, Upgrade
from seqfuzz.fuzz.replay.rerun import Bug, Result
from seqfuzz.fuzz.report.listing import summary_json
from seqfuzz.strategies.text import clipped, counted, one_line

_HEADINGS = {
    Change.BROKE: ("Broke", "red"),
    Change.FIXED: ("Fixed", "green"),
    Change.CHANGED: ("Fails on both, in different ways", "yellow"),
}


def upgrade_lines(upgrade: Upgrade) -> Iterator[str]:
    yield ""
    for name, (old, new) in upgrade.versions.items():
        yield one_line(f"{name}: {old or 'not installed'} → {new or 'not installed'}")
    if not upgrade.versions:
        yield "Both have the same version of every runtime."
    for change, (heading, colour) in _HEADINGS.items():
        found = upgrade.having(change)
        if found or change is not Change.CHANGED:
            yield click.style(f"\n{heading}: {len(found) or 'nothing'}", fg=colour, bold=True)
        yield from (line for compared in found for line in _entry_lines(compared))
    for route, reason in upgrade.lost.items():
        yield click.style(one_line(f"The new one cannot run {route}: {reason}"), fg="red")
    yield from _not_compared(upgrade)
    for fault in upgrade.faults:
        yield click.style(f"Harness fault: {clipped(one_line(fault), 300)}", fg="red")
    new, old = (f"{tally.cases if tally else 0:,}" for tally in (upgrade.on_new, upgrade.on_old))
    routes = counted(len(upgrade.on_new.verdicts) if upgrade.on_new else 0, "route")
    same = "the same cases" if new == old else f"{old} of them"
    unchanged = counted(len(upgrade.having(Change.UNCHANGED)), "entry", "entries")
    yield f"\nUnchanged: {unchanged}."
    yield f"The new one ran {new} cases on {routes}, and the old one {same}."
    if upgrade.on_new and upgrade.on_new.gpus:
        yield f"They ran on {upgrade.on_new.where}."
    if upgrade.on_new and upgrade.on_new.not_reached:
        yield f"Not reached, so nothing was fuzzed on: {', '.join(upgrade.on_new.not_reached)}"
    for path in unconfirmed(upgrade)[:3]:
        yield one_line(f"A difference that was not confirmed in time, or at all: {path}")
    verdicts = {
        ExitCode.NOTHING_NEW: "Nothing that was tried broke.",
        ExitCode.FOUND: "The upgrade breaks something.",
    }
    yield click.style(verdicts.get(upgrade.exit_code, "The comparison is incomplete."), bold=True)


def unconfirmed(upgrade: Upgrade) -> list[str]:
    return [str(path) for tally in upgrade.tallies for path in tally.unconfirmed]


def _entry_lines(compared: Compared) -> Iterator[str]:
    entry = compared.new.entry
    yield f"  {entry.id}  {one_line(entry.title)}"
    if compared.fuzzed:
        yield f"{'':12}found by fuzzing: {one_line(str(compared.new.path))}"
    elif compared.change is not Change.FIXED:
        yield f"{'':12}{clipped(one_line(compared.new.reason), 200)}"


def _not_compared(upgrade: Upgrade) -> Iterator[str]:
    by_reason: dict[str, list[str]] = {}
    for compared in upgrade.having(Change.NOT_COMPARED):
        by_reason.setdefault(_why_not(compared), []).append(compared.new.entry.id)
    for reason, ids in by_reason.items():
        yield click.style(f"\nNot compared, {', '.join(ids)}: {reason}", fg="yellow")


def _why_not(compared: Compared) -> str:
    if compared.old.result is compared.new.result is Result.SKIPPED:
        return "neither has their runtime or device"
    unknown = (side.reason for side in (compared.new, compared.old) if side.bug is Bug.UNKNOWN)
    return clipped(one_line(next(unknown, "it is flaky, and failed on one only")), 200)


def upgrade_json(upgrade: Upgrade, request: Request) -> dict[str, Any]:
    def described(compared: Compared) -> dict[str, Any]:
        sides = {"old": compared.old.bug, "new": compared.new.bug, "fuzzed": compared.fuzzed}
        return summary_json(compared.new.path, compared.new.entry) | sides

    return {
        "seed": request.seed,
        "emulated": request.emulated,
        "gpus": upgrade.on_new.gpus if upgrade.on_new else {},
        "versions": {name: {"old": o, "new": n} for name, (o, n) in upgrade.versions.items()},
        **{change.value: list(map(described, upgrade.having(change))) for change in Change},
        "lost_routes": upgrade.lost,
        "cases": {
            "old": upgrade.on_old.cases if upgrade.on_old else 0,
            "new": upgrade.on_new.cases if upgrade.on_new else 0,
        },
        "unconfirmed": unconfirmed(upgrade),
        "harness_faults": upgrade.faults,
        "run_folder": str(request.out),
    }
