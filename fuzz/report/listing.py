"""Which entries to look at, and in which order."""

import collections
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import attrs

from seqfuzz.fuzz.report.impact import Impact, impact_of
from seqfuzz.fuzz.store.entry import Entry, Kind, Status, device_json
from seqfuzz.oracles.stages.stage import Device
from seqfuzz.strategies.features import Features, ordered
from seqfuzz.strategies.rules.table import closure
from seqfuzz.strategies.text import counted

_KINDS, _STATUSES = list(Kind), list(Status)


@attrs.frozen
class Filter:
    """An entry needs one of the statuses and one of the stages, but all of the features."""

    statuses: frozenset[Status] = frozenset()
    stages: frozenset[str] = frozenset()
    device: Device | None = None
    features: Features = frozenset()

    def admits(self, entry: Entry) -> bool:
        # A bug that was found on a GPU may show on the CPU too.
        devices = {entry.device} if entry.gpu_only else {entry.device, Device.CPU}
        return (
            (not self.statuses or entry.status in self.statuses)
            and (not self.stages or entry.stage.lower() in self.stages)
            and (self.device is None or self.device in devices)
            and (not self.features or self.features <= closure(entry.features))
        )


def worst_first(entries: Mapping[Path, Entry]) -> list[tuple[Path, Entry]]:
    def rank(item: tuple[Path, Entry]) -> tuple[Impact, int, int, str, str]:
        entry = item[1]
        kind, status = _KINDS.index(entry.kind), _STATUSES.index(entry.status)
        return impact_of(entry), kind, status, entry.stage, entry.id

    return sorted(entries.items(), key=rank)


def status_counts(entries: Iterable[Entry]) -> dict[str, int]:
    counts = collections.Counter(entry.status for entry in entries)
    return {status.value: counts[status] for status in Status}


def counts_words(entries: Iterable[Entry]) -> str:
    counts = status_counts(entries)
    parts = ", ".join(f"{count:,} {status}" for status, count in counts.items() if count)
    return counted(sum(counts.values()), "entry", "entries") + (f": {parts}" if parts else "")


def impact_words(entries: Iterable[Entry]) -> str:
    """Of those that are new or open."""
    alive = [entry for entry in entries if entry.status in (Status.NEW, Status.OPEN)]
    corners = sum(impact_of(entry).is_corner_case for entry in alive)
    shipped = counted(len(alive) - corners, "new or open bug")
    return f"{shipped} can hit a shipped model, beside {counted(corners, 'corner case')}"


def summary_json(path: Path, entry: Entry) -> dict[str, Any]:
    return {
        "id": entry.id,
        "path": str(path),
        "title": entry.title,
        "status": entry.status.value,
        "kind": entry.kind.name.lower(),
        "impact": attrs.asdict(impact_of(entry)),
        "verdict": entry.failure.verdict.value,
        "stage": entry.stage,
        "route": entry.route,
        "device": entry.device.value,
        "gpu_only": entry.gpu_only,
        **device_json(entry),
        "features": list(ordered(entry.features)),
        "diagnosis": entry.diagnosis and attrs.asdict(entry.diagnosis),
        "origin": entry.origin and attrs.asdict(entry.origin),
        "reason": entry.reason,
        "spec": entry.spec,
        "upstream": entry.upstream,
        "duplicate_of": entry.duplicate_of,
        "versions": entry.versions,
        "releases": {name: attrs.asdict(found) for name, found in (entry.releases or {}).items()},
    }
