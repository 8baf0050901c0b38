"""Failures that wait to be shrunk, and the few failures and faults that a run folder keeps."""

import collections
import weakref
from collections.abc import MutableMapping
from pathlib import Path

import attrs

from seqfuzz.fuzz.campaign.job import Job
from seqfuzz.fuzz.campaign.scheduling import events
from seqfuzz.fuzz.installation.machine import Machine
from seqfuzz.fuzz.store.documents import read_arrays, read_fields, remove_document, write_document
from seqfuzz.fuzz.store.entry import Entry
from seqfuzz.fuzz.store.failure import Failure
from seqfuzz.oracles.backends.routes import ROUTES
from seqfuzz.oracles.stages.stage import Device
from seqfuzz.oracles.verdict import Outcome
from seqfuzz.strategies.data.case import Case
from seqfuzz.strategies.data.decoding import decode
from seqfuzz.strategies.data.validate import validate

KEPT_OF_A_KIND = 5


def _file_name(instance: object, field: object, name: str) -> None:
    if Path(name).name != name or not name.endswith(".json"):
        raise ValueError(f"{name!r} is not a file's name")


@attrs.define(eq=False)
class Waiting:
    name: str = attrs.field(validator=_file_name)
    route: str
    kind: str  # Of the machines on which it can be confirmed.
    is_counted: bool = False  # Whether it has an entry already, which time left unfinished.
    finishes: str = ""  # That entry's id.


@attrs.frozen(eq=False)
class _Document:
    route: str
    device: Device
    machine: str
    kind: str
    failure: Outcome
    case: Case
    history: tuple[Case, ...] = ()


@attrs.frozen(eq=False)
class SavedBacklog:
    waiting: tuple[Waiting, ...]
    unconfirmed: tuple[str, ...] = attrs.field(validator=attrs.validators.deep_iterable(_file_name))
    kept: dict[str, int]


class Backlog:
    def __init__(self, out: Path, device: Device) -> None:
        self._out, self._device = out, device
        self.waiting: dict[Waiting, Failure] = {}
        self._machines: MutableMapping[Waiting, str] = weakref.WeakKeyDictionary()
        self._unconfirmed: list[str] = []
        self._kept: collections.Counter[str] = collections.Counter()
        self._obsolete: list[Path] = []

    @property
    def unconfirmed(self) -> list[Path]:
        waiting = (item.name for item in self.waiting if not item.is_counted)
        return [self._path(name) for name in (*self._unconfirmed, *waiting)]

    def add(self, job: Job, route: str, failure: Failure, machine: Machine) -> Waiting:
        item = Waiting(_name_for(job, route), route, machine.kind_for(route) or "")
        return self._add(item, failure, machine)

    def add_unfinished(self, entry: Entry, machine: Machine) -> Waiting:
        name, kind = f"unfinished-{entry.id}.json", machine.kind_for(entry.route) or ""
        item = Waiting(name, entry.route, kind, is_counted=True, finishes=entry.id)
        return self._add(item, Failure(entry.drawn, entry.failure, entry.history), machine)

    def _add(self, item: Waiting, failure: Failure, machine: Machine) -> Waiting:
        self._obsolete = [path for path in self._obsolete if path.name != item.name]
        self._machines[item] = machine.name
        # Few failures need the cases before them, which are many.
        self._write(item, failure if item.finishes else failure.after(()))
        self.waiting[item] = failure
        return item

    def _write(self, item: Waiting, failure: Failure) -> None:
        device, machine = ROUTES[item.route].device_for(self._device), self._machines.get(item, "")
        evidence = (failure.outcome, failure.case, failure.history)
        write_document(
            self._path(item.name), _Document(item.route, device, machine, item.kind, *evidence)
        )

    def close(self, item: Waiting, entry_id: str) -> None:
        del self.waiting[item]
        if item.finishes or not self._has_room(entry_id):
            self._obsolete.append(self._path(item.name))

    def give_up(self, item: Waiting) -> None:
        failure = self.waiting.pop(item)
        if self._has_room(f"unconfirmed {failure.outcome.verdict} on {item.route}"):
            self._write(item, failure)
            self._unconfirmed.append(item.name)
        else:
            self._obsolete.append(self._path(item.name))

    def keep_fault(self, job: Job | Waiting, route: str, fault: events.Fault) -> None:
        if self._has_room(f"fault on {route}"):
            name = job.name if isinstance(job, Waiting) else _name_for(job, route)
            details = {"route": route, "fault": fault.traceback, "case": fault.case}
            write_document(self._out / "faults" / name, details)

    def save(self) -> SavedBacklog:
        return SavedBacklog(tuple(self.waiting), tuple(self._unconfirmed), dict(self._kept))

    def sweep(self) -> None:
        """Remove the files that only earlier checkpoints need."""
        while self._obsolete:
            remove_document(self._obsolete.pop())

    def restore(self, saved: SavedBacklog) -> list[str]:
        """Return what is wrong with each failure that cannot be read."""
        self._unconfirmed, self._kept = list(saved.unconfirmed), collections.Counter(saved.kept)
        problems = []
        for item in saved.waiting:
            path = self._path(item.name)
            try:
                document = decode(read_fields(path), _Document, read_arrays(path))
                for case in (document.case, *document.history):
                    validate(case)
                self._machines[item] = document.machine
                self.waiting[item] = Failure(document.case, document.failure, document.history)
            except (OSError, ValueError) as error:
                problems.append(f"{path} cannot be shrunk: {getattr(error, 'strerror', error)}")
        return problems

    def _path(self, name: str) -> Path:
        return self._out / "failures" / name

    def _has_room(self, kind: str) -> bool:
        self._kept[kind] += 1
        return self._kept[kind] <= KEPT_OF_A_KIND


def _name_for(job: Job, route: str) -> str:
    return f"{job.route}-{job.index}-on-{route}.json".replace("/", "_")
