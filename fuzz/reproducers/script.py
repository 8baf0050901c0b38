"""A standalone script for a finding: the program that the worker ran, with its arrays inlined."""

import itertools
import json
import textwrap
from collections.abc import Iterator, Sequence

import numpy as np

from seqfuzz.fuzz.errors import BadInput
from seqfuzz.fuzz.reproducers import of_user_model
from seqfuzz.fuzz.reproducers.parts import Parts, assignment, no_such_route, rounded_up, script_of
from seqfuzz.fuzz.store.entry import Entry
from seqfuzz.oracles.backends.named_routes import route_named
from seqfuzz.oracles.program import Program, write_program
from seqfuzz.oracles.stages.route import Route
from seqfuzz.oracles.verdict import Outcome, Verdict, Wrong, digits
from seqfuzz.strategies.data.traits import features_of
from seqfuzz.strategies.features import F
from seqfuzz.strategies.user_model.case import UserCase

NUMPY_DIGITS = 8


def route_of(entry: Entry) -> Route:
    """That of a user's model runs in the workers of this one."""
    if isinstance(entry.case, UserCase):
        return of_user_model.route_of(entry, entry.case).like
    if (route := route_named(entry.route)) is None:
        raise no_such_route(entry)
    return route


def reproducer(entry: Entry) -> str:
    """The script exits non-zero while the fault is there, and 0 once it is fixed."""
    if isinstance(entry.case, UserCase):
        return script_of(entry, of_user_model.parts_of(entry, entry.case))
    route, failure = route_of(entry), entry.failure
    programs = [write_program(c, route, entry.device)[0] for c in (*entry.history, entry.case)]
    programs[1:] = [p.continued if p.can_follow(q) else p for q, p in itertools.pairwise(programs)]
    sections = []
    for program in programs[:-1]:
        body = _guarded(_body(program, None), "pass")
        sections += [*program.definitions, f"# The fault needs this to have run first.\n{body}"]

    last = failure.step if failure.verdict is Verdict.MISMATCH else None
    body = _body(programs[-1], last)
    if failure.wrong is Wrong.INCONSISTENT:
        body = _both_passes(programs[-1], failure)
    if F.EMPTY in features_of(entry.case):
        body = _guarded(body, 'print("Refused cleanly, which is fine:", error)', "raise SystemExit")
    sections += [*programs[-1].definitions, f"{body}\n\n" + "\n".join(_check(entry))]
    imports = [*dict.fromkeys(line for program in programs for line in program.imports)]
    return script_of(entry, Parts(route.environment(entry.device), imports, sections))


def _body(program: Program, last_step: int | None) -> str:
    if last_step is None:
        return _with_steps(program, [*program.steps, *program.second_pass])
    return _with_steps(program, program.steps[: last_step + 1])


def _both_passes(program: Program, failure: Outcome) -> str:
    """Code that binds `expected` to what the first pass gave, and ends with the second."""
    if program.relation is None or failure.step is None:
        raise BadInput("the finding is of a metamorphic oracle, but its case names none")
    steps, given = list(program.steps), program.relation.given(failure.step)
    if given is None:
        keeping = f"expected = seen[{json.dumps(failure.tensor)}].astype(np.float64)"
        steps.insert(failure.step + 1, keeping)
    elif failure.tensor in given:
        steps.insert(0, f"expected = {failure.tensor}.astype(np.float64)")
    heading = f"\n# The same, {program.relation.promise}."
    return _with_steps(program, [*steps, heading, *program.second_pass[: failure.step + 2]])


def _with_steps(program: Program, steps: Sequence[str]) -> str:
    arrays = [assignment(name, values) for name, values in program.arrays.items()]
    running = "\n".join(filter(None, [*program.conversions, program.open, *steps]))
    return "\n\n".join(filter(None, ["\n".join(arrays), program.build, running]))


def _guarded(body: str, *handler: str) -> str:
    handling = textwrap.indent("\n".join(handler), "    ")
    return f"try:\n{textwrap.indent(body, '    ')}\nexcept Exception as error:\n{handling}"


def _check(entry: Entry) -> Iterator[str]:
    failure = entry.failure
    if failure.verdict is not Verdict.MISMATCH:
        yield 'print("It ran to the end.")'
        return
    actual = f"seen[{json.dumps(failure.tensor)}]"
    same = "actual == expected"
    if failure.wrong is Wrong.ACCEPTED:
        yield 'expected, actual = "refused", "accepted" if seen else "refused"'
    elif failure.wrong is Wrong.NAMES:
        yield f"expected, actual = {sorted(failure.expected_names)}, sorted(seen)"
    elif failure.wrong is Wrong.DTYPE:
        dtype = entry.expected_dtype
        yield f"expected, actual = {dtype!a}, {actual}.dtype.name"
    elif failure.wrong is Wrong.SHAPE:
        yield f"expected, actual = {np.shape(failure.expected)}, {actual}.shape"  # type: ignore[arg-type]
    elif failure.budget is None:
        yield f"expected, actual = expected.shape, {actual}.shape"
    else:
        assert failure.expected is not None
        if failure.wrong is Wrong.VALUES:
            yield assignment("expected", failure.expected)
        yield assignment("budget", rounded_up(failure.budget)) + "  # for rounding"
        yield f"actual = {actual}.astype(np.float64)"
        if (precision := digits(failure.budget, failure.expected)) > NUMPY_DIGITS:
            yield f"np.set_printoptions(precision={precision})"
        same = "(abs(actual - expected) <= budget).all()"
        if np.isinf(failure.budget).any():
            same = "(abs(actual - expected) <= budget)[np.isfinite(budget)].all()"
    shown = "" if failure.budget is None else ".ravel()"
    yield f'print("expected", expected{shown})'
    yield f'print("actual  ", actual{shown})'
    yield f"raise SystemExit(0 if {same} else 1)"
