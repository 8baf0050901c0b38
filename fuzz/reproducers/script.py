"""A standalone script for a finding: the program that the worker ran, with its arrays inlined."""

import itertools
import json
import re
import textwrap
from collections.abc import Iterator, Sequence

import attrs
import numpy as np

from seqfuzz.fuzz.errors import BadInput
from seqfuzz.fuzz.reproducers import of_user_model
from seqfuzz.fuzz.reproducers.parts import (
    Parts,
    assignment,
    is_a_lookup,
    no_such_route,
    rounded_up,
    script_of,
    shortened,
)
from seqfuzz.fuzz.reproducers.straight.source import straightened
from seqfuzz.fuzz.store.entry import Entry
from seqfuzz.oracles.backends.named_routes import route_named
from seqfuzz.oracles.program import Program, write_program
from seqfuzz.oracles.stages.route import Route
from seqfuzz.oracles.verdict import Outcome, Verdict, Wrong, beyond_budget
from seqfuzz.strategies.data.traits import features_of
from seqfuzz.strategies.features import F
from seqfuzz.strategies.user_model.case import UserCase


def route_of(entry: Entry) -> Route:
    """That of a user's model runs in the workers of this one."""
    if isinstance(entry.case, UserCase):
        return of_user_model.route_of(entry, entry.case).like
    if (route := route_named(entry.route)) is None:
        raise no_such_route(entry)
    return route


def reproducer(entry: Entry, with_heading: bool = True) -> str:
    """The script exits non-zero while the fault is there, and 0 once it is fixed."""
    case = entry.case
    parts = of_user_model.parts_of(entry, case) if isinstance(case, UserCase) else _parts_of(entry)
    return script_of(entry, parts, with_heading)


def _parts_of(entry: Entry) -> Parts:
    route = route_of(entry)
    cases = (*entry.history, entry.drawn)
    for case in cases:
        if reason := route.refusal(features_of(case), entry.device):
            raise BadInput(f"{entry.id} has a case that {entry.route} cannot take: {reason}")
    programs = [write_program(case, route, entry.device)[0] for case in cases]
    programs[1:] = [p.continued if p.can_follow(q) else p for q, p in itertools.pairwise(programs)]
    *earlier, last = programs
    sections = [
        "# The fault needs this to have run first.\n" + _guarded(_body(p, _all_steps(p)), "pass")
        for p in earlier
    ]
    body = _up_to_the_failure(last, route, entry.failure)
    if F.EMPTY in features_of(entry.drawn):
        body = _guarded(body, 'print("Refused cleanly, which is fine:", error)', "raise SystemExit")
    sections += [body, "\n".join(_check(entry))]
    imports = [*dict.fromkeys(line for program in programs for line in program.imports)]
    # A plugin's own code is left as it is.
    own = route.runtime.stage.code
    ours = [each for program in programs for each in program.definitions if each != own]
    code = straightened(_widest(ours), "\n\n".join(sections).strip(), "\n".join([*imports, own]))
    sections = [*code.definitions, own, code.body]
    return Parts(route.environment(entry.device), imports, sections)


def _widest(definitions: list[str]) -> list[str]:
    """Each program has only the methods that it calls, so a class gets those of all."""
    pieces: dict[str, dict[str, None]] = {}
    for definition in definitions:
        head, *methods = (
            re.split(r"\n+(?=    def )", definition)
            if definition.startswith("class")
            else [definition]
        )
        pieces.setdefault(head, {}).update(dict.fromkeys(methods))
    return [
        f"{head}\n" + "\n\n".join(methods) if methods else head for head, methods in pieces.items()
    ]


def _all_steps(program: Program) -> list[str]:
    return [*program.steps, *program.second_pass]


def _up_to_the_failure(program: Program, route: Route, failure: Outcome) -> str:
    """A crash keeps every step, since damaged memory need not show at the same one again."""
    if failure.wrong is Wrong.INCONSISTENT:
        return _both_passes(program, failure)
    is_placed = failure.verdict is Verdict.ERROR and not program.relation
    if not (is_placed or failure.verdict is Verdict.MISMATCH):
        return _body(program, _all_steps(program))
    if failure.step is not None:
        *before, last = program.steps[: failure.step + 1]
        if failure.wrong is Wrong.ACCEPTED:
            refused = r"with np.testing.assert_raises(Exception):\n    \1(\2)"
            last = re.sub(r"seen = attempt\(([\w.]+), (.*)\)", refused, last)
        return _body(program, [*before, last])
    stages = [stage.name for stage in route.stages]
    if failure.during in stages:
        conversions = program.conversions[: stages.index(failure.during)]
        program = attrs.evolve(program, conversions=conversions, open="")
    return _body(program, ())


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
    return _body(program, [*steps, heading, *program.second_pass[: failure.step + 2]])


def _body(program: Program, steps: Sequence[str]) -> str:
    # What the stages bind to `seen` are remarks for the finding, and no part of the fault.
    opening = re.sub(r"(?m)^seen = .*", "", "\n".join([*program.conversions, program.open]))
    running = "\n".join(filter(None, [*opening.split("\n"), *steps]))
    used = set(re.findall(r"\w+", f"{program.build} {running}"))
    arrays = [assignment(name, values) for name, values in program.arrays.items() if name in used]
    return "\n\n".join(filter(None, ["\n".join([*arrays, program.build]).strip(), running]))


def _guarded(body: str, *handler: str) -> str:
    handling = textwrap.indent("\n".join(handler), "    ")
    return f"try:\n{textwrap.indent(body, '    ')}\nexcept Exception as error:\n{handling}"


def _check(entry: Entry) -> Iterator[str]:
    failure = entry.failure
    actual = f"seen[{json.dumps(failure.tensor)}]"
    if failure.verdict is not Verdict.MISMATCH:
        yield from ["print(seen)"] * is_a_lookup(failure)
    elif failure.wrong is Wrong.ACCEPTED:
        return  # The step itself asserts it.
    elif failure.wrong is Wrong.NAMES:
        yield f"np.testing.assert_equal(sorted(seen), {sorted(failure.expected_names)})"
    elif failure.wrong is Wrong.DTYPE:
        yield f"np.testing.assert_equal({actual}.dtype.name, {entry.expected_dtype!a})"
    elif failure.wrong is Wrong.SHAPE or failure.budget is None:
        shape = np.shape(failure.expected) if failure.wrong is Wrong.SHAPE else "expected.shape"  # type: ignore[arg-type]
        yield f"actual = {actual}"
        yield f"assert actual.shape == {shape}, actual.shape"
    else:
        yield from _closeness(failure, actual)


def _closeness(failure: Outcome, actual: str) -> Iterator[str]:
    assert failure.expected is not None and failure.budget is not None
    budget = rounded_up(failure.budget)
    if failure.wrong is Wrong.VALUES:
        yield assignment("expected", shortened(failure.expected, budget))
    one = budget.max(initial=0)
    # One tolerance for all elements reads better, if the fault is well beyond it.
    seen = failure.actual
    if seen is not None and beyond_budget(seen, failure.expected, np.asarray(2 * one)).any():
        yield f"np.testing.assert_allclose({actual}, expected, rtol=0, atol={one:g})"
        return
    yield assignment("tolerance", budget)
    yield f"actual = {actual}"
    yield "assert ((abs(actual - expected) <= tolerance) | np.isinf(tolerance)).all(), actual"
