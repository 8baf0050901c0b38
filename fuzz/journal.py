"""A campaign's tasks as its run folder keeps them, and running just those again."""

import collections
import json
from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import Self

import attrs

from seqfuzz.fuzz.documents import FORMAT, read_arrays, read_fields, write_document
from seqfuzz.fuzz.errors import BadInput
from seqfuzz.fuzz.schedule import Task
from seqfuzz.fuzz.steering import Recipe
from seqfuzz.oracles.routes import ROUTES
from seqfuzz.oracles.stage import Device
from seqfuzz.oracles.variants import route_named
from seqfuzz.strategies import codec
from seqfuzz.strategies.case import Case
from seqfuzz.strategies.decoding import decode
from seqfuzz.strategies.features import Features
from seqfuzz.strategies.validate import validate

TASKS, DRAWING = "tasks.jsonl", "drawing.json"


@attrs.frozen(eq=False)
class Drawing:
    """What a task's case depends on, besides the task."""

    seed: int
    device: Device
    required: Features
    unwanted: Features
    parents: dict[str, Case]


@attrs.frozen
class _Line:
    route: str
    index: int
    guests: tuple[str, ...] = ()
    aim: Features = frozenset()
    parent: str = ""


class Journal:
    """A line for each task, written before it starts, so that a kill loses none."""

    def __init__(self, folder: Path, drawing: Drawing) -> None:
        write_document(folder / DRAWING, drawing)
        self._file = (folder / TASKS).open("w", encoding="utf-8", buffering=1)
        self._write({"format": FORMAT})

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def note(self, task: Task, recipe: Recipe) -> None:
        line = _Line(task.route, task.index, task.guests, recipe.aim, recipe.parent)
        self._write(codec.encode(line, {}))

    def _write(self, fields: object) -> None:
        self._file.write(json.dumps(fields, separators=(",", ":")) + "\n")


@attrs.frozen(eq=False)
class Recording:
    drawing: Drawing
    lines: tuple[_Line, ...]

    @property
    def routes(self) -> list[str]:
        used = {name for line in self.lines for name in (line.route, *line.guests)}
        return [name for name in ROUTES if name in used]


def read_recording(folder: Path) -> Recording:
    path = folder / DRAWING
    try:
        drawing = decode(read_fields(path), Drawing, read_arrays(path))
        for case in drawing.parents.values():
            validate(case)
        path = folder / TASKS
        # What follows the last line break was cut short by a kill.
        header, *rows = path.read_text(encoding="utf-8").rpartition("\n")[0].split("\n")
        if json.loads(header) != {"format": FORMAT}:
            raise ValueError(f"it does not begin with format {FORMAT}")
        lines = tuple(decode(json.loads(row), _Line, {}) for row in rows)
        for line in lines:
            if unknown := [name for name in (line.route, *line.guests) if not route_named(name)]:
                raise ValueError(f"there is no route {min(unknown)!r}")
            if line.parent and line.parent not in drawing.parents:
                raise ValueError(f"{DRAWING} has no parent {line.parent!r}")
        if not lines:
            raise ValueError("the campaign had begun no case")
    except FileNotFoundError:
        raise BadInput(f"--repeat needs a run folder, and {folder} has no {path.name}") from None
    except (OSError, ValueError, RecursionError) as error:
        raise BadInput(f"--repeat cannot use {path}: {error}") from None
    return Recording(drawing, lines)


class Repetition:
    """Stands in for the schedule and the steering."""

    def __init__(self, recording: Recording, teams: Mapping[str, tuple[str, ...]]) -> None:
        order = list(teams)
        # A team's tasks stand together, since moving between teams costs seconds of importing.
        lines = sorted(recording.lines, key=lambda line: order.index(teams[line.route][0]))
        self._tasks = collections.deque(
            Task(line.route, line.index, line.guests, teams[line.route]) for line in lines
        )
        self.recipes = {(line.route, line.index): Recipe(line.aim, line.parent) for line in lines}

    def next_task(self, lane: Hashable, seconds_left: float) -> Task | None:
        return self._tasks.popleft() if self._tasks else None

    def charge(self, lane: Hashable, task: Task, seconds: dict[str, float]) -> None:
        """The tasks are the same however long they take."""

    def retire(self, route: str) -> None:
        self._tasks = collections.deque(task for task in self._tasks if task.route != route)
