"""The body of a user's model's reproducer: the program that the worker ran."""

import textwrap
from collections.abc import Iterator

import numpy as np

from seqfuzz.fuzz.reproducers.parts import Parts, assignment, is_a_lookup, no_such_route, rounded_up
from seqfuzz.fuzz.reproducers.straight.source import straightened
from seqfuzz.fuzz.store.entry import UNDECIDED, Entry
from seqfuzz.oracles.stages.stage import Device
from seqfuzz.oracles.user_model.levels import CENTRED
from seqfuzz.oracles.user_model.passes import PROMISES, compared_part, write_passes
from seqfuzz.oracles.user_model.program import Loading, Names, literal, preamble, write_setup
from seqfuzz.oracles.user_model.routes import UserRoute, user_route
from seqfuzz.oracles.verdict import Verdict, Wrong, excess_of
from seqfuzz.strategies.features import F
from seqfuzz.strategies.text import one_line
from seqfuzz.strategies.user_model.case import UserCase

SHOWN_ELEMENTS = 6


def route_of(entry: Entry, case: UserCase) -> UserRoute:
    if (route := user_route(case.source.format, entry.route)) is None:
        raise no_such_route(entry)
    return route


def parts_of(entry: Entry, case: UserCase) -> Parts:
    route, names = route_of(entry, case), Names()
    script = write_passes(case, names)
    steps = "\n".join([*_history(case, names), *_steps(entry, case, script.segments)])
    environment, arrays = route.like.environment(entry.device), script.arrays

    primary = _primary_to_run(entry, case, environment)
    ending = "\n".join(_check(entry, case, has_first=bool(primary or case.relation)))

    def program(on: UserRoute, device: Device) -> tuple[list[str], list[str], list[str]]:
        loading = Loading(case.source, case.interface, settings=case.settings)
        setup = write_setup(loading, on, device)
        imports, definitions = preamble(case.source.format, on, [*setup.segments, steps])
        arrays.update(setup.arrays)
        return imports, definitions, [*"\n\n\n".join(setup.segments).split("\n\n\n"), steps]

    imports, definitions, sections = program(route, entry.device)
    plugin = route.like.runtime.stage.code
    others = [plugin]
    if primary:
        more, its_own, body = program(primary, Device.CPU)
        inner = textwrap.indent("\n\n".join([*its_own, *body, "return seen"]), "    ")
        others.append(f"def on_other_route():\n{inner}")
        sections.insert(0, "first = on_other_route()")
        imports = [*dict.fromkeys(imports + more)]
        environment = primary.like.environment(Device.CPU) | environment
    helpers = [each for each in sections if each.startswith("def ") and "\n\n" not in each]
    inlined = "\n".join(assignment(*item) for item in arrays.items())
    running = [inlined, *(each for each in sections if each not in helpers), ending]
    code = straightened(
        [each for each in [*definitions, *helpers] if each != plugin],
        "\n\n".join(running).strip(),
        "\n".join([*imports, *others]),
    )
    return Parts(environment, imports, [*others, *code.definitions, code.body])


def _primary_to_run(entry: Entry, case: UserCase, environment: dict[str, str]) -> UserRoute | None:
    """If the primary route may be the wrong one, its stored results would not show a fix."""
    primary = user_route(case.source.format, entry.origin.against if entry.origin else "")
    if (
        primary is None
        or case.against
        or case.relation
        or entry.failure.verdict is not Verdict.MISMATCH
    ):
        return None
    its_own = primary.like.environment(Device.CPU)
    clashes = any(environment.get(name, value) != value for name, value in its_own.items())
    suspect = entry.stage in (UNDECIDED, primary.like.runtime.stage.name)
    return primary if suspect and not clashes and entry.device is Device.CPU else None


def _history(case: UserCase, names: Names) -> Iterator[str]:
    yield from ["# The fault needs these calls to have run first."] * bool(case.history)
    for earlier in case.history:
        code = "\n".join(write_passes(case.as_case(earlier), names).segments)
        looped = f"for _ in range({earlier.times}):\n{textwrap.indent(code, '    ')}"
        yield (looped if earlier.times > 1 else code) + "\n"


def _steps(entry: Entry, case: UserCase, segments: list[str]) -> Iterator[str]:
    failure, count = entry.failure, len(case.script)
    last = (
        failure.step if failure.verdict is Verdict.MISMATCH and failure.step is not None else count
    )
    if not case.relation:
        yield from segments[: last + 1]
        return
    for step, segment in enumerate(segments[:count]):
        yield segment
        yield from ["first = copied(seen)"] * (step == last)
    yield f"\n# It should hold that {PROMISES[case.relation]}."
    yield from segments[count:][: last + 1]


def _check(entry: Entry, case: UserCase, has_first: bool) -> Iterator[str]:
    failure, against = entry.failure, one_line(entry.origin.against if entry.origin else "")
    if failure.verdict is not Verdict.MISMATCH:
        yield from ["print(seen)"] * is_a_lookup(failure)
        return
    name, same = literal(failure.tensor), "actual == expected"
    first, second = f"np.atleast_1d(first[{name}])", f"np.atleast_1d(seen[{name}])"
    against = "the source" if case.against else against
    port = next((port for port in case.interface.outputs if port.name == failure.tensor), None)
    if case.relation and port and (part := compared_part(case, port)):
        first, second = first + _index(part), second + _index(part)
    if CENTRED in failure.details:
        yield f"# {CENTRED}"
        yield "centred = lambda y: y - y.mean(-1, np.float64, keepdims=True, where=y >= -1e4)"
        first, second = f"centred({first})", f"centred({second})"
    if failure.wrong is Wrong.NAMES:
        yield f"expected, actual = {literal(sorted(failure.expected_names))}, sorted(seen)"
    elif failure.wrong is Wrong.DTYPE:
        yield f"expected, actual = {literal(failure.expected_dtype)}, {second}.dtype.name"
    elif failure.expected is None or failure.actual is None or failure.budget is None:
        shape = (
            f"{first}.shape" if has_first or failure.expected is None else failure.expected.shape
        )
        yield f"expected, actual = {shape}, {second}.shape"
    else:
        excess = excess_of(failure.actual, failure.expected, failure.budget).ravel()
        worst = np.sort(
            np.argsort(-excess, kind="stable")[: min(SHOWN_ELEMENTS, (excess > 1).sum())]
        )
        yield f"worst = {worst.tolist()}"
        if has_first and case.relation is not F.INPUTS_KEPT:
            yield f"expected = {first}.ravel()[worst].astype(np.float64)"
        else:
            yield f"# On {against}."
            yield assignment("expected", failure.expected.ravel()[worst])
        yield assignment("tolerance", rounded_up(failure.budget.ravel()[worst]))
        yield f"actual = {second}.ravel()[worst].astype(np.float64)"
        same = "np.isclose(actual, expected, 0, tolerance, equal_nan=True).all()"
    yield 'print("expected", expected)'
    yield 'print("actual  ", actual)'
    yield f"assert {same}"


def _index(part: tuple[slice, ...]) -> str:
    written = ", ".join(f":{piece.stop or ''}" for piece in part)
    return f"[{written}]"
