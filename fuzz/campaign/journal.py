"""A campaign's jobs as its run folder keeps them, so that just those can be run again."""

import contextlib
import functools
import json
import os
from pathlib import Path
from typing import ClassVar, Self

import attrs
import hypothesis
import numpy as np

from seqfuzz import __version__
from seqfuzz.fuzz.campaign.job import Job
from seqfuzz.fuzz.campaign.steering.recipes import StartingCorpus
from seqfuzz.fuzz.errors import BadInput
from seqfuzz.fuzz.store.documents import FORMAT, MIB, read_fields, write_document
from seqfuzz.oracles.backends.named_routes import route_named
from seqfuzz.oracles.backends.routes import ROUTES
from seqfuzz.oracles.stages.stage import Device
from seqfuzz.strategies.data.decoding import decode
from seqfuzz.strategies.features import Features

TASKS, DRAWING = "tasks.jsonl", "drawing.json"
LARGEST_JOURNAL = 128 * MIB  # Over a million jobs.
_FULL = '{"full":true}'  # The last line, if later jobs were left out.


@attrs.frozen(eq=False)
class Drawing:
    """What a job's case depends on, besides the job."""

    RETIRED: ClassVar = ("parents",)

    seed: int
    device: Device
    required: Features
    unwanted: Features
    triggers: tuple[Features, ...] = ()
    emulated: bool = False
    drawn_with: dict[str, str] | None = None  # Versions. Other ones may draw other cases.
    pinned: tuple[str, ...] = ()

    @property
    def starting(self) -> StartingCorpus:
        return StartingCorpus(self.triggers)


def drawing_versions() -> dict[str, str]:
    return {"seqfuzz": __version__, "hypothesis": hypothesis.__version__, "numpy": np.__version__}


class Journal:
    """A line for each job, written before it starts, so that a kill loses none."""

    def __init__(self, folder: Path, kept: int = 0) -> None:
        """It goes on after the first `kept` bytes."""
        self._file = (folder / TASKS).open("ab")
        self._size = self._file.truncate(min(kept, self._file.tell()))
        if not self._size:
            self._write(json.dumps({"format": FORMAT}))

    @classmethod
    def begin(cls, folder: Path, drawing: Drawing) -> Self:
        write_document(folder / DRAWING, drawing)
        return cls(folder)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with contextlib.suppress(OSError):  # Only what a full disk has refused before is left.
            self._file.close()

    def note(self, job: Job) -> None:
        if self._size >= LARGEST_JOURNAL:
            return
        optional = {
            "guests": job.also_on,
            "aim": sorted(job.aim),
            "avoid": job.avoid,
            "more_scripts": job.more_scripts,
        }
        fields = {"route": job.route, "index": job.index} | {k: v for k, v in optional.items() if v}
        self._write(_encode(fields))
        if self._size >= LARGEST_JOURNAL:
            self._write(_FULL)

    def flush(self) -> None:
        self._file.flush()

    def make_durable(self) -> int:
        """Return its size."""
        self.flush()
        os.fsync(self._file.fileno())
        return self._size

    def _write(self, line: str) -> None:
        self._size += self._file.write(f"{line}\n".encode())


_encode = json.JSONEncoder(separators=(",", ":")).encode


@attrs.frozen(eq=False)
class Recording:
    drawing: Drawing
    jobs: tuple[Job, ...]
    is_whole: bool = True

    @property
    def routes(self) -> list[str]:
        used = {name for job in self.jobs for name in (job.route, *job.also_on)}
        return [name for name in ROUTES if name in used]

    @functools.cached_property
    def by_route(self) -> dict[str, list[Job]]:
        grouped: dict[str, list[Job]] = {}
        for job in self.jobs:
            grouped.setdefault(job.route, []).append(job)
        return grouped


def read_drawing(folder: Path) -> Drawing:
    return decode(read_fields(folder / DRAWING), Drawing, {})


def check_job(job: Job, drawing: Drawing) -> None:
    if unknown := [name for name in (job.route, *job.also_on) if not route_named(name)]:
        raise ValueError(f"there is no route {min(unknown)!r}")
    if not all(0 <= position < len(drawing.triggers) for position in job.avoid):
        raise ValueError(f"{DRAWING} lacks a trigger that a case avoids")


def read_recording(folder: Path) -> Recording:
    path = folder / DRAWING
    try:
        drawing = read_drawing(folder)
        path = folder / TASKS
        # What follows the last line break was cut short by a kill.
        header, *rows = path.read_text(encoding="utf-8").rpartition("\n")[0].split("\n")
        if json.loads(header) != {"format": FORMAT}:
            raise ValueError(f"it does not begin with format {FORMAT}")
        jobs = tuple(decode(json.loads(row), Job, {}) for row in rows if row != _FULL)
        for job in jobs:
            check_job(job, drawing)
        if not jobs:
            raise ValueError("the campaign had begun no case")
    except FileNotFoundError:
        raise BadInput(f"--repeat needs a run folder, and {folder} has no {path.name}") from None
    except (OSError, ValueError, RecursionError) as error:
        raise BadInput(f"--repeat cannot use {path}: {error}") from None
    return Recording(drawing, jobs, is_whole=len(jobs) == len(rows))
