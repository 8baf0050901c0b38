"""What only the user can tell, asked all at once, with a file to answer in."""

import json
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TypeVar

from seqfuzz.fuzz.check.interface.hints import FLAGS, Hints, written
from seqfuzz.fuzz.errors import BadInput
from seqfuzz.fuzz.store.atomic import write_atomically
from seqfuzz.fuzz.store.documents import FORMAT
from seqfuzz.strategies.text import one_line

MOST_SHOWN = 6

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_ANSWER = re.compile(rf"--({'|'.join(FLAGS)}) (.+)=([^=]*)")
_BLANK = re.compile(r"\b(VALUE|LOW|SIZE|OUTPUT|INPUT|AXIS|LAST_ID|NAME|DIM)\b|\|")


class Questions(BadInput):
    """Each is a problem, with the flags that would settle it."""

    def __init__(self, *asked: tuple[str, Sequence[str]]) -> None:
        self.asked = asked
        shown = (
            "\n  ".join([f"{one_line(problem)} Say which with:", *map(one_line, flags)])
            for problem, flags in asked[:MOST_SHOWN]
        )
        more = [f"… and {len(asked) - MOST_SHOWN} more."] * (len(asked) > MOST_SHOWN)
        super().__init__("\n".join([*shown, *more]))


def ask(problem: str, *flags: str) -> Questions:
    return Questions((problem, flags))


def for_each(
    work: Callable[[_Item], _Result], items: Iterable[_Item], asked: list[Questions]
) -> list[_Result]:
    """An item that raises a question is left out, and the question is added to `asked`."""
    done = []
    for item in items:
        try:
            done.append(work(item))
        except Questions as questions:
            asked.append(questions)
    return done


def raise_any(asked: Sequence[Questions]) -> None:
    if asked:
        raise Questions(*(question for questions in asked for question in questions.asked))


def with_file(questions: Questions, hints: Hints, path: Path) -> BadInput:
    """Write all that the user has said, and each answer to choose from. A likely one is chosen."""
    tables = {
        flag: [_line(*item) for item in given.items()] for flag, given in written(hints).items()
    }
    for problem, flags in questions.asked:
        answers = [found.groups() for found in map(_ANSWER.fullmatch, flags) if found]
        for index, (flag, name, value) in enumerate(answers):
            is_guess = not index and not _BLANK.search(f"{name} {value}")
            remark = f"# {one_line(problem)}"
            tables[flag] += [remark] * (remark not in tables[flag])
            tables[flag].append("# " * (not is_guess) + _line(name, value))
    parts = ("\n".join([f"[{flag}]", *lines]) for flag, lines in tables.items() if lines)
    write_atomically(path, ("\n\n".join([f"format = {FORMAT}", *parts]) + "\n").encode())
    return BadInput(f"{questions}\nOr edit {one_line(str(path))}, and give it as --config.")


def _line(name: str, value: str) -> str:
    return f"{json.dumps(name)} = {json.dumps(value)}"
