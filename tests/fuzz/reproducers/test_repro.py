import ast
import re

import attrs
import numpy as np
import pytest

from seqfuzz.fuzz.errors import BadInput
from seqfuzz.fuzz.reproducers.parts import assignment
from seqfuzz.fuzz.reproducers.script import reproducer
from seqfuzz.fuzz.store.corpus import load_corpus
from seqfuzz.fuzz.store.entry import Status, this_hardware
from seqfuzz.oracles.backends.routes import ROUTES
from seqfuzz.oracles.program import write_program
from seqfuzz.oracles.stages.stage import Device
from seqfuzz.oracles.verdict import Verdict
from seqfuzz.strategies.drawing.keyed import CaseSource
from seqfuzz.strategies.features import F
from tests.support import ROOT, entry_of, run_script, seqfuzz

ENTRIES = load_corpus([ROOT / "corpus"]).entries


def sample():
    """The cheapest entry for each builder, for each way to fail, and for a converter.

    The reproducer of a real hang waits for minutes, so test_planted.py runs that of a planted one.
    """
    routes = {path: ROUTES[entry.route.partition("@")[0]] for path, entry in ENTRIES.items()}
    alive = {
        path: entry
        for path, entry in sorted(ENTRIES.items(), key=lambda item: -routes[item[0]].slowness)
        if entry.status is not Status.FIXED and entry.failure.verdict is not Verdict.TIMEOUT
    }
    by_builder = {routes[path].builder: path for path in alive}
    converted = next(path for path in reversed(alive) if routes[path].converters)
    by_way = {(entry.failure.verdict, entry.failure.wrong): path for path, entry in alive.items()}
    for path in sorted({*by_builder.values(), *by_way.values(), converted}):
        yield pytest.param(path, marks=pytest.mark.route(ENTRIES[path].route), id=path.stem)


@pytest.mark.parametrize("path", list(sample()))
@pytest.mark.long
def test_a_reproducer_from_the_corpus_fails_as_its_entry_says(runner, target, tmp_path, path):
    entry = ENTRIES[path]
    where = target(entry.route, entry.device)
    recorded_here = entry.hardware == this_hardware(entry.hardware.gpu) and entry.affects(
        runner.worker(where).versions()
    )
    if entry.flaky or not (recorded_here or runner.check(entry.case, where).verdict.is_failure):
        pytest.skip("the bug does not show here for certain")
    script = "import sys; sys.modules['seqfuzz'] = None\n" + reproducer(entry)
    done = run_script(tmp_path, script, runner.settings.python_for(where.route))
    failure = entry.failure
    if entry.also and (here := runner.check(entry.case, where)).verdict in entry.also:
        failure = here  # How it ends depends on the processor.
    if failure.verdict is Verdict.MISMATCH:
        assert done.returncode == 1 and "AssertionError" in done.stderr, done.stderr
    elif failure.verdict is Verdict.ERROR:
        assert failure.message.partition(": ")[2][:20] in done.stderr
    else:
        assert done.returncode < 0


@pytest.mark.parametrize("dtype", [F.FLOAT16, F.FLOAT32, F.FLOAT64])
def test_inlined_arrays_are_exactly_those_that_the_worker_got(dtype):
    route = ROUTES["torch"]
    case = CaseSource(route.scope(Device.CPU, frozenset({dtype}), frozenset({F.EMPTY}))).draw("a")
    arrays = write_program(case, route, Device.CPU)[0].arrays
    inlined = {"np": np}
    for name, values in arrays.items():
        exec(assignment(name, values), inlined)
        assert inlined[name].dtype == values.dtype and np.array_equal(inlined[name], values)


def test_text_from_an_entry_stays_text():
    hostile = '"""\nraise SystemExit(7)\r# coding: utf-7\x00\\'
    entry = entry_of(title=hostile, note=hostile, versions={hostile: hostile})
    spoiled, clean = (ast.parse(reproducer(e)).body for e in (entry, entry_of()))
    assert "raise SystemExit(7)" in spoiled[0].value.value
    assert list(map(ast.dump, spoiled[1:])) == list(map(ast.dump, clean[1:]))


def test_a_simple_finding_has_no_helper_and_ends_at_what_fails():
    by_id = {entry.id: entry for entry in ENTRIES.values()}
    for finding, last in (
        ("320f5f6e", "np.testing.assert_allclose("),
        ("b5d02896", "request.infer("),
    ):
        script = reproducer(by_id[finding])
        assert not re.search(r"^(def|class) ", script, re.MULTILINE)
        assert last in script.splitlines()[-1]


def test_the_command_prints_the_script():
    entry = next(iter(ENTRIES.values()))
    assert seqfuzz("repro", entry.id).stdout == reproducer(entry)


def test_a_case_that_its_route_cannot_take_gets_no_reproducer():
    with_memory = next(entry for entry in ENTRIES.values() if entry.id == "02be52d0")
    with pytest.raises(BadInput, match="02be52d0 has a case that caffe2 cannot take"):
        reproducer(attrs.evolve(with_memory, route="caffe2"))
