"""Small cases to check by hand, and the command line as a user runs it."""

import contextlib
import io
import json
import shlex
import subprocess
import sys
import tempfile
import time
import zipfile
from pathlib import Path

import attrs
import numpy as np
import psutil
import pytest

from seqfuzz.fuzz.cli.main import main
from seqfuzz.fuzz.store.corpus import new_path
from seqfuzz.fuzz.store.documents import write_document
from seqfuzz.fuzz.store.entry import Entry, Status, this_hardware
from seqfuzz.oracles.differential import judge
from seqfuzz.oracles.program import write_program
from seqfuzz.oracles.stages.stage import Device
from seqfuzz.oracles.verdict import Outcome, Verdict, Wrong
from seqfuzz.strategies.arrays import DType
from seqfuzz.strategies.blocks.activations import Activation, Function
from seqfuzz.strategies.blocks.recurrent import GATES, Cell, Recurrent, Weights
from seqfuzz.strategies.data.case import Case, Model
from seqfuzz.strategies.data.script import Infer
from seqfuzz.strategies.data.validate import validate
from seqfuzz.strategies.features import F
from seqfuzz.strategies.rules.table import closure

ROOT = Path(__file__).parent.parent
SEQFUZZ = [sys.executable, "-m", "seqfuzz"]
# Leaves out where ONNX Runtime has bugs of its own, and the loops, which no planted fault is in.
SOUND_ON_ORT = "--without=empty,activations,half,inferred_size,looped,short_mask,cache_indirection"
# For tests of how a campaign runs, in which a large case only takes longer.
SMALL = "--without=long,wide,mixed"
# Markup, or an escape from it, for each medium that shows an entry.
HOSTILE = (
    "</script><img src=x onerror=alert(1)> [red]**b** [a](javascript:x) ``` | # @all &amp; ]]>"
    '"""\x1b]0;title\x07\x1b[2J\x00\u202e\ud800\n# heading'
)


def ones(cell, **changes):
    """Weights of one unit with one input, all 1."""
    shape = (len(GATES[cell]), 1, 1)
    return attrs.evolve(Weights(np.ones(shape), np.ones(shape)), **changes)


def layer(cell, **changes):
    return attrs.evolve(Recurrent(cell, ones(cell)), **changes)


def summing():
    return layer(Cell.RNN, forward=ones(Cell.RNN, activations=(Activation(Function.LINEAR),)))


def infer(*x, length=None, mask=None):
    """One row with one feature."""
    return Infer(
        np.array(x, float).reshape(-1, 1, 1),
        None if length is None else np.array([length], float),
        None if mask is None else np.array(mask, float).reshape(-1, 1),
    )


def case_of(blocks, *script, options=(), dtype=DType.FLOAT32):
    shape = next(step.x.shape for step in script if isinstance(step, Infer))
    case = Case(Model(shape, tuple(blocks), dtype), script, frozenset(options))
    validate(case)
    return case


def entry_of(**changes):
    """An entry for a crash that does not really happen."""
    entry = Entry(
        id="0123abcd",
        title="onnxruntime crashes with gru",
        status=Status.OPEN,
        stage="onnxruntime",
        route="onnx/onnxruntime",
        device=Device.CPU,
        features=closure([F.GRU]),
        routes={"onnx/onnxruntime": Verdict.CRASH},
        versions={"onnxruntime": "0.1"},
        hardware=this_hardware(None),
        failure=Outcome(Verdict.CRASH, step=0, message="SIGSEGV"),
        case=case_of([layer(Cell.GRU)], infer(1)),
    )
    return attrs.evolve(entry, **changes)


def seqfuzz(*arguments, cwd=ROOT):
    command = [*SEQFUZZ, *map(str, arguments)]
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=240)
    assert "Traceback" not in done.stderr, done.stderr
    return done


def folders(folder):
    return ["--corpus", str(folder / "corpus"), "--out", str(folder / "run")]


def campaign(folder, *arguments):
    """Return the exit code and the JSON summary. An earlier run folder is moved out of the way."""
    if (folder / "run").exists() and "--out" not in " ".join(map(str, arguments)):
        (folder / "run").rename(tempfile.mkdtemp(prefix="earlier-", dir=folder))
    done = seqfuzz("run", "--json", *folders(folder), *arguments)
    assert done.stdout, done.stderr
    return done.returncode, json.loads(done.stdout)


def interpreter(path, **environment):
    """This Python, behind a script that sets some of its environment."""
    settings = " ".join(f"{name}={shlex.quote(str(value))}" for name, value in environment.items())
    path.write_text(f'#!/bin/sh\n{settings} exec {shlex.quote(sys.executable)} "$@"\n')
    path.chmod(0o755)
    return path


def planted(folder, fault):
    return interpreter(folder / f"python-{fault}", PLANT=fault, PYTHONPATH=ROOT / "tests/planted")


def run_script(folder, text, python=sys.executable):
    script = folder / "reproducer.py"
    script.write_text(text)
    return subprocess.run([python, script], cwd=folder, capture_output=True, text=True, timeout=120)


def run_altered(runner, where, case, device, old, new):
    """Run the program for `device` with a piece of its text replaced."""
    program, builder = write_program(case, where.route, device)
    assert old in "".join(program.segments)
    segments = [segment.replace(old, new) for segment in program.segments]
    worker = runner.worker(where)
    try:
        return judge(program, builder, where, worker.run(segments, program.arrays)).outcome
    finally:
        worker.discard_process()


def results_of(runner, where, case):
    """What the route returned at each step."""
    program, _ = write_program(case, where.route, where.device)
    execution = runner.worker(where).run(program.segments, program.arrays)
    assert execution.failed is None, execution.message
    return execution.results[len(where.route.stages) :]


def on_routes(*names):
    """Parameters for a test that runs on these routes."""
    return [pytest.param(name, marks=pytest.mark.route(name)) for name in names]


def alive(processes):
    """An orphan stays a zombie where nothing reaps it, as in many containers."""

    def is_alive(process):
        with contextlib.suppress(psutil.NoSuchProcess):
            return process.status() != psutil.STATUS_ZOMBIE

    return list(filter(is_alive, processes))


def wait_until(condition):
    give_up = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < give_up
        time.sleep(0.05)


def wheel(folder, name, code, version="0.1", requires=None):
    path = folder / f"{name}-{version}-py3-none-any.whl"
    metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(f"{name}/__init__.py", code)
        info = f"{name}-{version}.dist-info"
        archive.writestr(
            f"{info}/METADATA", metadata + f"Requires-Dist: {requires}\n" * bool(requires)
        )
        archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        archive.writestr(f"{info}/RECORD", "")
    return path


def wrong_entry(**changes):
    """An entry for the planted fault `wrong`, as a campaign would store it."""
    both = layer(Cell.GRU, backward=ones(Cell.GRU))
    expected = np.full((1, 2, 1, 1), (1 - 1 / (1 + np.exp(-1))) * np.tanh(1))
    values = {"expected": expected, "actual": 1.5 * expected, "budget": expected * 0 + 1e-6}
    entry = entry_of(
        id="fedc9876",
        title="onnxruntime returns wrong values for a bidirectional GRU",
        features=closure([F.GRU, F.BIDIRECTIONAL]),
        routes={"onnx/onnxruntime": Verdict.MISMATCH, "torch": Verdict.AGREE},
        failure=Outcome(Verdict.MISMATCH, Wrong.VALUES, 0, "y is wrong", "y", **values),
        case=case_of([both], infer(1)),
    )
    return attrs.evolve(entry, **changes)


def store(folder, *entries):
    """Return the path of the last."""
    for entry in entries:
        write_document(path := new_path(folder, entry), entry)
    return path


def in_process(*arguments):
    """As `seqfuzz`, without the cost of starting Python."""
    out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
    with (
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
        pytest.raises(SystemExit) as exited,
    ):
        main(list(map(str, arguments)))
    stdout, stderr = (stream.buffer.getvalue().decode() for stream in (out, err))
    assert "Traceback" not in stderr, stderr
    return subprocess.CompletedProcess(arguments, exited.value.code or 0, stdout, stderr)
