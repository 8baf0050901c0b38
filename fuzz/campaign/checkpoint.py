"""All that a campaign needs to go on, or to be merged with others, as its run folder keeps it."""

import contextlib
import hashlib
import os
import platform
import shlex
import time
from collections.abc import Iterator
from pathlib import Path

import attrs

from seqfuzz.fuzz.campaign.job import Shard
from seqfuzz.fuzz.campaign.journal import DRAWING, Drawing, check_job, read_drawing
from seqfuzz.fuzz.campaign.plan import Launch, Request
from seqfuzz.fuzz.campaign.scheduling.backlog import SavedBacklog
from seqfuzz.fuzz.campaign.scheduling.dispatch import SavedDispatch
from seqfuzz.fuzz.campaign.steering.recipes import Steer
from seqfuzz.fuzz.campaign.tally import SavedTally, Tally
from seqfuzz.fuzz.errors import BadInput
from seqfuzz.fuzz.store.atomic import remove_staged
from seqfuzz.fuzz.store.corpus import load_entry
from seqfuzz.fuzz.store.documents import read_bundle, remove_document, write_bundle, write_document
from seqfuzz.fuzz.store.entry import Entry
from seqfuzz.fuzz.store.locking import locked
from seqfuzz.oracles.backends.named_routes import route_named
from seqfuzz.strategies.data.decoding import decode
from seqfuzz.strategies.text import one_line

CHECKPOINT, FINDINGS = "checkpoint.npz", "findings"


@attrs.frozen(kw_only=True)
class Terms:
    """The request, but for what the drawing holds."""

    routes: dict[str, bool]
    steer: frozenset[Steer]
    shard: Shard
    repeats: bool
    duration: float | None
    cases: int | None
    timeout: float
    memory_limit: int
    corpus: str
    launch: Launch
    place: str

    @staticmethod
    def of(request: Request) -> "Terms":
        return Terms(
            routes={route.name: named for route, named in request.routes.items()},
            steer=request.steer,
            shard=request.shard,
            repeats=request.repeat is not None,
            duration=request.duration,
            cases=request.cases,
            timeout=float(request.settings.timeout),
            memory_limit=request.settings.memory_limit,
            corpus=str(request.corpus.absolute()),
            launch=request.launch,
            place=place_of(request.out),
        )


def place_of(folder: Path) -> str:
    """Tells a run folder that is where it was written from a copy, which may be a stranger's."""
    return hashlib.sha256(os.fsencode(f"{platform.node()} {folder.resolve()}")).hexdigest()[:16]


@attrs.frozen(eq=False, kw_only=True)
class Checkpoint:
    terms: Terms
    tally: SavedTally
    dispatch: SavedDispatch
    backlog: SavedBacklog
    journal_bytes: int
    left_out: dict[str, str]
    has_ended: bool  # By its duration or its number of cases.
    closing_faults: tuple[str, ...]  # Those that no longer hold if it goes on.


@attrs.frozen(eq=False)
class EarlierRun:
    folder: Path
    checkpoint: Checkpoint
    drawing: Drawing
    new: dict[str, Entry]


class CheckpointWriter:
    """It keeps a copy of each new entry too, so that the run folder alone is enough to merge."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._copied: dict[str, Entry] = {}

    def write(self, checkpoint: Checkpoint, tally: Tally) -> None:
        new = {found.entry.id: found.entry for found in tally.findings.hit if found.new}
        for identifier, entry in new.items():
            if self._copied.get(identifier) is not entry:
                write_document(_copy_path(self._folder, identifier), entry)
        write_bundle(self._folder / CHECKPOINT, checkpoint)
        for absorbed in self._copied.keys() - new.keys():
            remove_document(_copy_path(self._folder, absorbed))
        self._copied = new


def _copy_path(folder: Path, identifier: str) -> Path:
    return folder / FINDINGS / f"{Path(identifier).name}.json"


def refuse_campaigns_folder(out: Path) -> None:
    """Whatever wrote there would replace the campaign's report, or all that it needs to go on."""
    again = shlex.quote(str(out))
    if os.path.exists(out / CHECKPOINT):
        way_out = f"Go on with it by `seqfuzz run --resume {again}`, or choose"
    elif os.path.exists(out / DRAWING):
        way_out = f"Run its cases again by `seqfuzz run --repeat {again}`, or choose"
    elif any(os.path.exists(out / side / "run" / DRAWING) for side in ("broke", "fixed")):
        way_out = "It is one of `seqfuzz diff`. Choose"
    else:
        return
    raise BadInput(one_line(f"{out} already holds a campaign. {way_out} another --out."))


def read_checkpoint(folder: Path) -> Checkpoint:
    path = folder / CHECKPOINT
    if not path.exists():
        if not folder.is_dir():
            raise BadInput(f"there is no run folder {folder}")
        hint = " Its cases can be run again with --repeat." * (folder / DRAWING).exists()
        raise BadInput(f"{folder} has no {CHECKPOINT}, which `seqfuzz run` leaves there.{hint}")
    with _reading(path):
        fields, arrays = read_bundle(path)
        return decode(fields, Checkpoint, arrays)


def read_run(folder: Path, checkpoint: Checkpoint) -> EarlierRun:
    """The rest of the folder. Its plugins must be in the route table by now."""
    with _reading(folder / DRAWING):
        drawing = read_drawing(folder)
    with _reading(folder / CHECKPOINT):
        tally, dispatch = checkpoint.tally, checkpoint.dispatch
        waiting = (item.route for item in checkpoint.backlog.waiting)
        for name in (*tally.routes, *dispatch.steering, *waiting):
            if not route_named(name):
                raise ValueError(f"there is no route {name!r}. A plugin's needs --plugin.")
        for job in dispatch.undone:
            check_job(job, drawing)
    new = {identifier: load_entry(_copy_path(folder, identifier)) for identifier in tally.new}
    return EarlierRun(folder, checkpoint, drawing, new)


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, RecursionError) as error:
        why = error.strerror if isinstance(error, OSError) else error
        raise BadInput(one_line(f"{path} cannot be used: {why}")) from None


@contextlib.contextmanager
def sole_use_of(folder: Path) -> Iterator[None]:
    give_up = time.monotonic() + 2  # The lanes of a campaign that was killed take a moment.

    def wait() -> bool:
        if time.monotonic() > give_up:
            raise BadInput(f"another campaign is running in {folder}")
        time.sleep(0.1)
        return True

    with locked(folder, wait):
        for rewritten in (folder, folder / FINDINGS):
            remove_staged(rewritten)
        yield
