"""`seqfuzz triage`: one finding on the screen, and one key for each decision."""

import contextlib
from collections.abc import Callable, Sequence
from pathlib import Path

import attrs
import click

from seqfuzz.fuzz.errors import BadInput
from seqfuzz.fuzz.installation.places import Places
from seqfuzz.fuzz.replay.rerun import Replayer
from seqfuzz.fuzz.report.draft import draft
from seqfuzz.fuzz.report.facts import status_words
from seqfuzz.fuzz.report.screen import show_lines
from seqfuzz.fuzz.reproducers.script import reproducer
from seqfuzz.fuzz.store.corpus import Index, load_entry, update_entry
from seqfuzz.fuzz.store.entry import Entry, Status
from seqfuzz.fuzz.triage.lookalikes import MARKED, alike
from seqfuzz.fuzz.triage.marking import Mark, mark
from seqfuzz.oracles.differential import Runner
from seqfuzz.strategies.text import one_line

KEYS = (
    "[o]pen [f]ixed [i]gnore [d]uplicate  [s]kip [b]ack [u]ndo [q]uit",
    "[t]itle [n]ote [l]ink  [r]eproducer [m]arkdown draft e[x]ecute",
)
_SYNONYMS = {" ": "s", "\r": "s", "\n": "s", "\x1b[C": "s", "\x1b[D": "b"}
_DECISION = ("status", "reason", "duplicate_of", "title", "note", "upstream")


@attrs.define
class Walk:
    """Each decision is on disk before the next key is read."""

    paths: Sequence[Path]
    index: Index
    places: Places
    _position: int = 0
    _remark: str = ""
    _undoable: list[tuple[int, dict[Path, Entry]]] = attrs.field(factory=list)

    def run(self) -> None:
        with contextlib.suppress(KeyboardInterrupt, EOFError, click.Abort):
            while self._position < len(self.paths):
                try:
                    entry = load_entry(self._path)
                except BadInput as error:
                    click.echo(f"error: {error}", err=True)
                    self._remark, self._position = str(error), self._position + 1
                    continue
                self._draw(entry)
                key = click.getchar()
                if (key := _SYNONYMS.get(key, key.lower())) == "q":
                    break
                try:
                    self._press(key, entry)
                except BadInput as error:
                    self._remark = f"error: {error}"
        click.echo(f"\n{one_line(self._remark)}".rstrip())

    @property
    def _path(self) -> Path:
        return self.paths[self._position]

    def _draw(self, entry: Entry) -> None:
        click.clear()
        heading = f"Finding {self._position + 1} of {len(self.paths)}"
        click.echo(f"{click.style(heading, reverse=True)}  {one_line(self._remark)}")
        others = alike(entry, self.index)
        click.echo("\n".join([*show_lines(self._path, entry, others), ""]))
        click.secho("\n".join(KEYS), bold=True, nl=False)
        self._remark = ""

    def _press(self, key: str, entry: Entry) -> None:
        actions: dict[str, Callable[[], object]] = {
            "o": lambda: self._mark(entry, Mark(Status.OPEN)),
            "f": lambda: self._mark(entry, Mark(Status.FIXED)),
            "i": lambda: self._ask(entry, "Why ignore it", lambda t: Mark(Status.IGNORED, t)),
            "d": lambda: self._duplicate(entry),
            "t": lambda: self._ask(entry, "Title", lambda text: Mark(title=text)),
            "n": lambda: self._ask(entry, "Note", lambda text: Mark(note=text)),
            "l": lambda: self._ask(entry, "Upstream link", lambda text: Mark(upstream=text)),
            "r": lambda: _page(reproducer(entry)),
            "m": lambda: _page(draft(entry)),
            "x": lambda: self._execute(entry),
            "s": lambda: self._move(1),
            "b": lambda: self._move(-1),
            "u": self._undo,
        }
        if key in actions:
            actions[key]()
        else:
            self._remark = "Press one of the keys in brackets below."

    def _move(self, by: int) -> None:
        self._position = max(0, self._position + by)

    def _ask(self, entry: Entry, question: str, make: Callable[[str], Mark]) -> None:
        click.echo("\n")
        if answer := input(f"{question} (Enter cancels): ").strip():
            self._mark(entry, make(answer))

    def _duplicate(self, entry: Entry) -> None:
        likely = next((i for i, why in alike(entry, self.index).items() if why != MARKED), "")
        click.echo("\n")
        question = (
            f"Duplicate of which id ({f'Enter for {likely}' if likely else 'Enter cancels'}): "
        )
        if answer := input(question).strip() or likely:
            self._mark(entry, Mark(Status.DUPLICATE, original=answer))

    def _mark(self, entry: Entry, wanted: Mark) -> None:
        before = self.index.copies(entry.id)
        _, marked = mark(entry.id, self.index.copies, wanted)
        self.index = Index(self.index.folder)
        self._undoable.append((self._position, before))
        self._remark = f"{entry.id} is {status_words(marked) if wanted.status else 'saved'}."
        self._move(wanted.status is not None)

    def _undo(self) -> None:
        if not self._undoable:
            self._remark = "There is nothing to undo."
            return
        self._position, before = self._undoable.pop()
        for path, old in before.items():
            fields = {name: getattr(old, name) for name in _DECISION}
            update_entry(path, lambda entry, fields=fields: attrs.evolve(entry, **fields))  # type: ignore[misc]
        self.index, self._remark = Index(self.index.folder), "Undone."

    def _execute(self, entry: Entry) -> None:
        click.echo("\n\nRunning it in a fresh process…")
        with Runner(self.places.settings) as runner:
            replayed = Replayer(self.places).replay(runner, self._path, entry)
        self._remark = f"Here the bug is {replayed.bug}: {replayed.reason}"


def _page(text: str) -> None:
    """Printed plainly, so that it can be copied from the terminal's own history."""
    click.clear()
    click.echo(text)
    click.pause("Press any key to go back.")
