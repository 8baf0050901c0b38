"""Two faulty models that take turns in a script, as a runtime's kernels for two sizes do."""

import copy
from collections.abc import Iterator
from typing import Self

import attrs
import numpy as np

from seqfuzz.oracles.diagnosis.explain import Observation, misfit_at
from seqfuzz.oracles.diagnosis.faulty_references import joined
from seqfuzz.oracles.diagnosis.misreadings import Misreading
from seqfuzz.oracles.reference.arithmetic import Exact
from seqfuzz.oracles.reference.interpreter import Readings, Reference, Tensors, possible_readings
from seqfuzz.strategies.arrays import Array
from seqfuzz.strategies.data.case import Case
from seqfuzz.strategies.data.script import Infer, Step


class _Fed(Reference):
    """Its blocks get the inputs of the model that ran this step first."""

    flows: list[Array]

    def _block(
        self, index: int, inputs: list[Array], state: Tensors, infer: Infer
    ) -> tuple[Array, Tensors]:
        self.flows += inputs[len(self.flows) :]
        return super()._block(index, self.flows[: index + 1], state, infer)

    def forked(self) -> Self:
        fork = copy.copy(self)
        fork._written = dict(self._written)
        return fork


def _in_turn(models: list[_Fed], number: int, leading: int) -> Tensors:
    """Both run the step, so that each keeps its own states. The results are the leading one's."""
    leader, follower = models[leading], models[1 - leading]
    leader.flows = follower.flows = []
    results = leader.run(leader._case.script[number])
    follower.run(follower._case.script[number])
    return results


def alternations(
    whole: Misreading, rest: Misreading, spared: Case, seen: Observation
) -> Iterator[Misreading]:
    """For each reading, the turns that fit the results best. `spared` is as `rest` misreads it."""
    misread = whole.edit(seen.case)

    def start(math: Exact, readings: Readings) -> list[_Fed]:
        both = ((whole, misread), (rest, spared))
        return [joined(_Fed, model.reference)(case, math, readings) for model, case in both]

    def best_turns(readings: Readings) -> Iterator[int]:
        models = start(Exact(), readings)
        for number in range(len(seen.results)):
            forks = [[model.forked() for model in models] for _ in models]
            with np.errstate(all="ignore"):
                runs = [_in_turn(fork, number, leading) for leading, fork in enumerate(forks)]
            misfits = [misfit_at(number, {n: v[0] for n, v in r.items()}, seen) for r in runs]
            yield (leading := int(np.argmin(misfits)))
            models = forks[leading]

    def alternating(turns: tuple[int, ...]) -> Misreading:
        class Alternating(Reference):
            def __init__(self, case: Case, math: Exact, readings: Readings) -> None:
                self._models = start(math, readings)
                self._turns = enumerate(turns + (0,) * len(case.script))

            def run(self, step: Step) -> Tensors:
                return _in_turn(self._models, *next(self._turns))

        return attrs.evolve(whole, reference=Alternating)

    fitting = dict.fromkeys(tuple(best_turns(each)) for each in possible_readings(seen.case))
    return map(alternating, filter(any, fitting))
