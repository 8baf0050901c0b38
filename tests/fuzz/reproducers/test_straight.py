import itertools
import re

import numpy as np
import pytest

from seqfuzz.fuzz.reproducers.parts import assignment
from seqfuzz.fuzz.reproducers.straight.source import straightened
from seqfuzz.oracles.program import write_program
from seqfuzz.oracles.stages.stage import Device
from seqfuzz.oracles.verdict import Verdict
from seqfuzz.strategies.drawing.keyed import CaseSource
from seqfuzz.strategies.features import F

COUNTER = """\
class Counter:
    def __init__(self, start, names):
        self.total, self.names = start, names

    def add(self, feeds):
        self.total = log(self.total + sum(feeds.values()))
        return {name: self.total for name in self.names}"""
FIND = """\
def find(values, wanted):
    for value in values:
        if log(value) == wanted:
            return value
    raise RuntimeError("none")"""
EITHER = """\
def either(first, options=None):
    options = options or {"second": log("default")}
    if log(first):
        return first
    return options["second"]"""
FILL = """\
def fill(table):
    table["b"] = log(2)
    return table.get("b")"""


def calls_of(code):
    made = []
    exec(code, {"log": lambda value: made.append(value) or value})
    return made


@pytest.mark.parametrize(
    ("definition", "body"),
    [
        (COUNTER, 'c = Counter(1, ["y"])\nc.add({"x": log(2)})\nlog(c.add({"x": 3})["y"])'),
        (COUNTER, 'c = Counter(1, ["y"])\nfor n in range(3):\n    log(c.add({"x": n}))'),
        (
            COUNTER,
            'c = Counter(1, ["y"])\nd = c\nc = Counter(5, ["z"])\nlog([d.add({}), c.add({})])',
        ),
        (FIND, "value = 7\nlog(find(range(4), 2))\nlog(value)"),
        (FIND, "find([KeyError, Warning], Warning)().tried = log(1)"),
        (EITHER, "log([log(1), either(log(0))])"),
        (EITHER, "log(either(3, {}))"),
        (FILL, 'given = {"a": 1}\nlog(fill(given))\nlog([name for name in given])'),
    ],
)
def test_inlined_code_makes_the_same_calls_in_the_same_order(definition, body):
    straight = straightened([definition], body, "log = None")
    assert straight.definitions == []
    assert calls_of(straight.body) == calls_of(f"{definition}\n{body}")


def test_a_class_stays_if_its_object_is_handed_to_other_code():
    body = 'c = Counter(1, ["y"])\nlog(list(map(c.add, [{"x": 1}])))'
    straight = straightened([COUNTER], body, "log = None")
    assert straight.definitions == [COUNTER]
    assert calls_of(f"{COUNTER}\n{straight.body}") == [2, [{"y": 2}]]


def test_a_variable_stays_if_only_a_function_that_stays_reads_it():
    helper = "def shifted(value):\n    return value + offset"
    straight = straightened([helper], "offset = 2\nlog(list(map(shifted, [1])))", "log = None")
    assert calls_of(f"{helper}\n{straight.body}") == [[3]]


def test_guards_and_unused_results_go_and_comments_stay():
    helper = "def run(x):\n    guard_it(x)\n    results = log(x)\n    return {'y': results['y']}"
    straight = straightened([helper], "# Why.\nseen = run('a')", "log = None")
    assert straight.body == '# Why.\nlog("a")'


@pytest.mark.parametrize(
    "route",
    [
        pytest.param(name, marks=[pytest.mark.route(name), *[pytest.mark.slow] * (name == "torch")])
        for name in ("onnx/onnxruntime", "openvino", "torch", "onnx/make-stateful/openvino")
    ],
)
@pytest.mark.long
def test_a_straight_program_returns_what_the_worker_returned(runner, target, route):
    where, compared = target(route), 0
    without = frozenset({F.METAMORPHIC, F.EMPTY, F.WIDE, F.LONG, F.MANY_INFERS})
    source = CaseSource(where.route.scope(Device.CPU, frozenset(), without))
    for case in map(source.draw, map(str, range(6))):
        seen, program = runner.observe(case, where), write_program(case, where.route, Device.CPU)[0]
        if seen.outcome.verdict is not Verdict.AGREE:
            continue
        last = max(step for step, tensors in enumerate(seen.results) if tensors)
        arrays = itertools.starmap(assignment, program.arrays.items())
        lines = [*arrays, program.build, *program.conversions, program.open]
        body = "\n".join([*lines, *program.steps[: last + 1], "globals().update(seen=seen)"])
        straight = straightened(program.definitions, body, "\n".join(program.imports))
        code = "\n".join([*program.imports, *straight.definitions, straight.body])
        assert (
            not re.search(r"^class (Session|Carried)", code, re.MULTILINE) or len(case.script) > 3
        )
        [again] = runner.ask(where, code).results
        assert again.keys() == seen.results[last].keys()
        for name, values in again.items():
            np.testing.assert_array_equal(values, seen.results[last][name])
        compared += 1
    assert compared >= 3
