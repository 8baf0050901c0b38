"""The baseline: a fixed grid of ordinary cases, such as a runtime has in its own tests."""

import itertools
from collections.abc import Iterator

import attrs
import numpy as np

from benchmarks.power.subjects import Subject
from benchmarks.power.trial import Result
from seqfuzz.fuzz.bookkeeping.deadline import cpu_seconds
from seqfuzz.fuzz.findings.investigate import Investigator
from seqfuzz.fuzz.store.corpus import BUNDLED, load_corpus
from seqfuzz.fuzz.store.failure import Failure
from seqfuzz.oracles.backends.routes import ROUTES
from seqfuzz.oracles.differential import Runner
from seqfuzz.oracles.process.pool import WorkerSettings
from seqfuzz.oracles.stages.target import Target
from seqfuzz.strategies.arrays import Array, DType
from seqfuzz.strategies.blocks.attention import Attention
from seqfuzz.strategies.blocks.convolution import Convolution
from seqfuzz.strategies.blocks.memory import Memory, Topology
from seqfuzz.strategies.blocks.protocol.block import Block
from seqfuzz.strategies.blocks.recurrent import GATES, Cell, Recurrent, Weights
from seqfuzz.strategies.blocks.state_space import StateSpace
from seqfuzz.strategies.data.case import Case, Model
from seqfuzz.strategies.data.script import Infer, Query, ResetAll
from seqfuzz.strategies.features import F

TIME, BATCH, WIDTH = 5, 3, 8


def grid() -> Iterator[Case]:
    random = np.random.default_rng(0)

    def values(*shape: int) -> Array:
        return DType.FLOAT32.round(random.uniform(-0.5, 0.5, shape))

    def layer(cell: Cell, both: bool, bias: bool, width: int) -> Recurrent:
        gates = len(GATES[cell])
        sides = [
            Weights(
                values(gates, WIDTH, width),
                values(gates, WIDTH, WIDTH),
                values(2, gates, WIDTH) if bias else None,
            )
            for _ in range(1 + both)
        ]
        return Recurrent(
            cell, sides[0], sides[1] if both else None, linear_before_reset=cell is Cell.GRU
        )

    models: list[tuple[Block, ...]] = [
        tuple(layer(cell, both, bias, WIDTH * (1 + (both and n > 0))) for n in range(depth))
        for cell, both, bias, depth in itertools.product(Cell, (False, True), (True, False), (1, 2))
    ]
    models += [
        (
            Attention(
                values(4, 8, WIDTH),
                values(groups, 8, WIDTH),
                values(groups, 8, WIDTH),
                window=window,
            ),
        )
        for groups, window in itertools.product((4, 2), (None, 3))
    ]
    models += [(Convolution(values(WIDTH, WIDTH, 3), dilation=dilation),) for dilation in (1, 2)]
    models += [(StateSpace(*values(3, WIDTH, 4)),), (Memory(Topology.ACCUMULATE),)]
    for blocks in models:
        model, infer = Model((TIME, BATCH, WIDTH), blocks), Infer(values(TIME, BATCH, WIDTH))
        script = (infer, attrs.evolve(infer), Query(), ResetAll(), attrs.evolve(infer))
        yield Case(model, script, frozenset({F.STATEFUL}))
        if model.is_timed:
            yield Case(model, (infer,))
        if model.of_kind(Recurrent):
            yield Case(model, (attrs.evolve(infer, lengths=np.array([3.0, 5.0, 1.0])),))


def run_grid(subject: Subject) -> list[Result]:
    target, found = Target(ROUTES[subject.route]), dict[str, Result]()
    entries = load_corpus([BUNDLED]).entries.values()
    known = {entry.id: entry.signature for entry in entries if entry.id in subject.entries}
    with (
        subject.settings() as settings,
        Runner(settings) as runner,
        Runner(WorkerSettings()) as clean,
    ):
        for count, case in enumerate(grid(), 1):
            outcome, seconds = runner.check(case, target), cpu_seconds()
            if seconds > subject.seconds or len(found) == len(subject.faults):
                break
            if not outcome.verdict.is_failure:
                continue
            fault: object = subject.planted
            if not subject.planted:
                investigator = Investigator(runner, target, None, [], known, lambda: False)
                fault = getattr(investigator.attribute(Failure(case, outcome)), "id", None)
            if isinstance(fault, str) and not (
                subject.planted and clean.check(case, target).verdict.is_failure
            ):
                found.setdefault(fault, Result(fault, seconds, cases=count))
    return [found.get(fault, Result(fault)) for fault in subject.faults]
