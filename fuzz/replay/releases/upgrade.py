"""Is this upgrade safe? Replay and fuzz two installations, and keep what differs."""

from collections.abc import Callable, Iterable, Mapping
from enum import StrEnum, auto
from pathlib import Path

import attrs

from seqfuzz.fuzz.campaign.coordinator import Observer
from seqfuzz.fuzz.campaign.plan import Request
from seqfuzz.fuzz.campaign.run import run_campaign
from seqfuzz.fuzz.campaign.tally import Tally
from seqfuzz.fuzz.errors import BadInput, ExitCode
from seqfuzz.fuzz.installation.places import Places
from seqfuzz.fuzz.replay.rerun import Bug, Replayed, Replayer, Result
from seqfuzz.fuzz.store.corpus import new_path
from seqfuzz.fuzz.store.documents import write_document
from seqfuzz.fuzz.store.entry import Entry
from seqfuzz.oracles.stages.route import Route
from seqfuzz.strategies.text import counted

# The second campaign runs the first one's cases, and may need longer for them.
CATCH_UP = 3


class Change(StrEnum):
    BROKE = auto()
    FIXED = auto()
    CHANGED = auto()  # It fails on both, in different ways.
    UNCHANGED = auto()
    NOT_COMPARED = auto()


@attrs.frozen
class Compared:
    old: Replayed
    new: Replayed
    fuzzed: bool = False  # Whether it is this comparison's own finding.

    @property
    def change(self) -> Change:
        before, after = self.old.bug, self.new.bug
        if before is not Bug.UNKNOWN and self.new.result is Result.HARNESS_FAULT:
            return Change.BROKE
        if Bug.UNKNOWN in (before, after):
            return Change.NOT_COMPARED
        if before is after:
            return Change.UNCHANGED
        if self.new.entry.flaky and not self.fuzzed and Bug.DIFFERENT not in (before, after):
            return Change.NOT_COMPARED
        if Bug.ABSENT in (before, after):
            return Change.BROKE if before is Bug.ABSENT else Change.FIXED
        return Change.CHANGED


@attrs.define
class Upgrade:
    versions: dict[str, tuple[str | None, str | None]]  # Of the packages that differ.
    lost: dict[str, str]  # The routes that only the old one can run, each with the reason.
    compared: list[Compared] = attrs.field(factory=list)
    on_new: Tally | None = None
    on_old: Tally | None = None

    def having(self, change: Change) -> list[Compared]:
        found = (compared for compared in self.compared if compared.change is change)
        return sorted(found, key=lambda compared: compared.new.path)

    @property
    def tallies(self) -> list[Tally]:
        return [tally for tally in (self.on_new, self.on_old) if tally]

    @property
    def faults(self) -> list[str]:
        sides = (side for compared in self.compared for side in (compared.old, compared.new))
        replays = (side.reason for side in sides if side.result is Result.HARNESS_FAULT)
        return list(dict.fromkeys([*replays, *(f for tally in self.tallies for f in tally.faults)]))

    @property
    def exit_code(self) -> ExitCode:
        if self.having(Change.BROKE) or self.lost:
            return ExitCode.FOUND
        judged = len(self.tallies) == 2 and all(tally.cases for tally in self.tallies)
        in_doubt = self.faults or (self.on_new and self.on_new.unconfirmed)
        return ExitCode.NOTHING_NEW if judged and not in_doubt else ExitCode.HARNESS_FAULT


@attrs.frozen
class Comparison:
    """`request` has the limits of each side's campaign, and the routes that the user chose."""

    request: Request
    old: Places
    new: Places
    say: Callable[[str], None]

    def run(self, entries: Mapping[Path, Entry], chosen: bool, observer: Observer) -> Upgrade:
        on_old = [route for route in self.old.installed if route in self.request.routes]
        missing = {route.name: self.new.installation.missing(route) for route in on_old}
        upgrade = Upgrade(self._versions(), {name: why for name, why in missing.items() if why})
        shared = [route for route in on_old if not missing[route.name]]
        if not shared:
            raise BadInput("no route can run on both. See `seqfuzz routes --python …` for each.")
        names = {route.name for route in self.request.routes}
        wanted = {path: e for path, e in entries.items() if not chosen or e.route in names}
        upgrade.compared += self._replay(wanted)

        # Two builds can bear one version, and then any route may differ.
        changed = [route for route in shared if upgrade.versions.keys() & set(route.packages)]
        routes = shared if chosen else changed or shared
        upgrade.on_new = self._fuzz(upgrade, Change.BROKE, routes, observer)
        if not upgrade.on_new.interrupted and upgrade.on_new.cases:
            upgrade.on_old = self._fuzz(upgrade, Change.FIXED, routes, observer)
        found = {
            finding.path: finding.entry
            for change, tally in zip((Change.BROKE, Change.FIXED), upgrade.tallies, strict=False)
            for finding in tally.findings.hit
            if finding.entry.id not in {c.new.entry.id for c in upgrade.having(change)}
        }
        upgrade.compared += [attrs.evolve(c, fuzzed=True) for c in self._replay(found)]
        return upgrade

    def _versions(self) -> dict[str, tuple[str | None, str | None]]:
        old, new = (
            side.installation.packages[side.settings.python] for side in (self.old, self.new)
        )
        pairs = {name: (old.get(name), new.get(name)) for name in sorted(old.keys() | new.keys())}
        return {name: pair for name, pair in pairs.items() if pair[0] != pair[1]}

    def _replay(self, entries: Mapping[Path, Entry]) -> list[Compared]:
        sides = []
        for label, places in (("old", self.old), ("new", self.new)):
            if entries:
                count = counted(len(entries), "entry", "entries")
                self.say(f"Replaying {count} on the {label} one")
            replayed = Replayer(places).replay_all(entries, self.request.workers)
            sides.append({result.path: result for result in replayed})
        return [Compared(sides[0][path], sides[1][path]) for path in entries]

    def _fuzz(
        self, upgrade: Upgrade, change: Change, routes: Iterable[Route], observer: Observer
    ) -> Tally:
        """Look for failures of one side alone. Those that the replay showed count as known."""
        out = self.request.out / change
        for compared in upgrade.having(change):
            write_document(new_path(out / "corpus", compared.new.entry), compared.new.entry)
        ours, theirs = (self.new, self.old) if change is Change.BROKE else (self.old, self.new)
        request = attrs.evolve(
            self.request,
            routes=dict.fromkeys(routes, False),
            settings=ours.settings,
            baseline=theirs.settings,
            steer=frozenset(),  # Each side's verdicts and corpus would steer it to other cases.
            corpus=out / "corpus",
            out=out / "run",
        )
        if first := upgrade.on_new:
            request = attrs.evolve(
                request,
                quotas={route: counts.total() for route, counts in first.verdicts.items()},
                duration=request.duration and request.duration * CATCH_UP,
            )
        self.say(f"Looking for failures of the {'old' if first else 'new'} one alone")
        return run_campaign(request, observer)
