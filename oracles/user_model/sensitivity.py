"""How far two correct runtimes may be apart on a user's model, measured for each case.

A twin of the model gets noise on its inputs, and where a runtime would round: on the operations'
results for ONNX, IR and torch, and on the weights for Keras and TFLite. The noise is 16 roundings
of float32, or one of a smaller type. The budget is 8 standard deviations of 4 such runs (6 in
bfloat16 and int8), plus twice the last operation's noise. An excess is confirmed with 32 runs. For
torch, and ONNX up to 128 MiB, the budget is then at least 4 times what float32 and float64 differ.

An element is not judged if its budget exceeds 1% of its tensor's largest value (25% in a lower
precision), or if it is an integer that noise changes. If the twin cannot run, that 1% is the
budget. A difference near such elements, or near NaN, may be luck: it counts only if the element
stays wrong on six copies of the inputs that are a few roundings off.
"""

import functools
from collections.abc import Iterator

import attrs
import numpy as np

from seqfuzz.oracles.reference.budget import Effort
from seqfuzz.oracles.reference.interpreter import Tensors
from seqfuzz.oracles.user_model.levels import LEVELS, Level
from seqfuzz.oracles.user_model.noisy_models import Results, Twins, shaken
from seqfuzz.strategies.arrays import Array, Shape
from seqfuzz.strategies.user_model.case import UserCase
from seqfuzz.strategies.user_model.interface import Role, Rounding

# How many times its floor an output may be off unmeasured, if it was that sensitive in each case.
LARGEST_ALLOWANCE = 16


class Sensitivity:
    """One case's budgets, which are worked out only when they are asked for."""

    def __init__(self, twins: Twins, case: UserCase, results: Results) -> None:
        self._twins, self._case = twins, attrs.evolve(case, relation=None)
        self._results, self._level = results, LEVELS[case.interface.rounding]
        self._budgets: dict[Effort, list[Tensors]] = {}
        self._reach: dict[Effort, int] = {}
        self._reshaped: set[tuple[int, str]] = set()  # The results whose shape noise changes.

    def budgets(self, effort: Effort, calls: int = 0) -> list[Tensors]:
        """For each call that the noisy runs got through. It is infinite where nothing is known.

        They go through at least so many calls, and without a number as far as they last went.
        """
        if effort not in self._budgets or calls > self._reach[effort]:
            self._reach[effort] = calls or len(self._results)
            with np.errstate(all="ignore"):
                self._budgets[effort] = list(self._measure(effort))
        return self._budgets[effort]

    @functools.cached_property
    def plain(self) -> tuple[Results, Results] | None:
        return self._twins.plain_runs(self._case)

    def is_touchy(self, step: int, name: str, effort: Effort) -> bool:
        """Whether the result is, or may follow from, something too sensitive to judge.

        Its other elements can then sit still through every noisy run, and yet jump in another.
        """
        budgets = self.budgets(effort)
        return any(np.isinf(budgets[at][n]).any() for at, n in self.sources(step, name))

    def keeps_shape(self, step: int, name: str, effort: Effort) -> bool:
        """A shape can follow from values."""
        budgets, (_, *carried) = self.budgets(effort, step + 1), self.sources(step, name)
        if step >= len(budgets) or (step, name) in self._reshaped:
            return False
        return not any(np.isinf(budgets[at][n]).any() for at, n in carried)

    def sources(self, step: int, name: str) -> list[tuple[int, str]]:
        """The result itself, and the earlier ones that a state may carry into it."""
        case, interface = self._case, self._case.interface
        fed = {port.fed_by for port in interface.having(Role.STATE)}
        carried = [n for n in self._names(step) if n in fed or interface.holds_state]
        start = max(index for index in range(step + 1) if case.begins_stream(index))
        return [(step, name), *((at, n) for at in range(start, step) for n in carried)]

    def stays_finite(self, step: int, name: str) -> bool:
        """Whether the model's own formulas neither overflow nor leave their domain."""
        tensors = (run[at][n] for run in self.plain or () for at, n in self.sources(step, name))
        return self.plain is not None and all(np.isfinite(values).all() for values in tensors)

    def shaken(self, random: np.random.Generator) -> UserCase:
        """The case with its inputs a few roundings off."""
        return shaken(self._case, self._level.noise, random)

    def _names(self, step: int) -> list[str]:
        return [port.name for port in self._case.compared if port.name in self._results[step]]

    def _measure(self, effort: Effort) -> Iterator[Tensors]:
        squares, complete = self._squares(effort)
        plain = self.plain if effort is Effort.CONFIRM else None
        level, interface = self._level, self._case.interface
        for step, seen in enumerate(self._results[:complete]):
            budgets = {}
            for name in self._names(step):
                values = seen[name]
                exact = values.dtype.kind != "f" and interface.rounding is not Rounding.INT8
                cap = 0 if exact else level.cap * _scale(values)
                own = squares.get((step, name), np.zeros(values.shape))
                # A sensitive element says nothing of its neighbours.
                calm = level.factor * np.sqrt(own) <= cap
                spread = np.where(calm, _with_row(np.where(calm, own, 0)), np.inf)
                if plain and all(run[step][name].shape == values.shape for run in plain):
                    spread = np.maximum(spread, _apart(*(run[step][name] for run in plain)) / 2)
                floor = 0 if exact else _floor(values, level)
                budget = level.factor * spread + floor
                if effort is Effort.FLOOR:
                    budget = budget * self._twins.least.get((None, name), 1)
                elif not exact and values.any():
                    usual = float(np.median((budget / floor)[values != 0])) / 2
                    self._twins.note(None, name, min(max(1, usual), LARGEST_ALLOWANCE))
                # With noise on the inputs alone, only a gross difference is sure to be one.
                budgets[name] = np.where(
                    budget <= cap, cap if self._twins.problem else budget, np.inf
                )
            yield budgets

    def _squares(self, effort: Effort) -> tuple[dict[tuple[int, str], Array], int]:
        """The noisy runs' variance, and how many calls all of them got through."""
        random, complete = np.random.default_rng(effort.value), self._reach[effort]
        first: Results = []
        sums: dict[tuple[int, str], Array] = {}
        for _ in range(effort.value + bool(effort.value)):
            run = self._twins.noisy_run(self.shaken(random).with_calls(range(self._reach[effort])))
            first, complete = first or run, min(complete, len(run))
            for step, name in ((at, name) for at in range(complete) for name in self._names(at)):
                ours, theirs, shape = run[step][name], first[step][name], self._shape(step, name)
                if ours.shape == theirs.shape == shape:
                    # Against another noisy run, so that a bug in the plain one widens nothing.
                    square = _apart(ours, theirs) ** 2 / (2 * effort.value)
                else:
                    square = np.full(shape, np.inf)
                    self._reshaped.add((step, name))
                sums[step, name] = sums.get((step, name), 0) + square
        return sums, complete

    def _shape(self, step: int, name: str) -> Shape:
        return self._results[step][name].shape


def _apart(first: Array, second: Array) -> Array:
    """The distance, which is 0 between equal infinities or two NaNs, and else never NaN."""
    a, b = first.astype(np.float64), second.astype(np.float64)
    same = (a == b) | (np.isnan(a) & np.isnan(b))
    return np.asarray(np.where(same, 0, np.nan_to_num(abs(a - b), nan=np.inf, posinf=np.inf)))


def _with_row(squares: Array) -> Array:
    """Few runs can all be lucky, so an element gets at least its row's mean square."""
    row = squares.sum(axis=-1, keepdims=True) / max(1, squares.shape[-1])
    return np.asarray(np.sqrt(np.maximum(squares, row)))


def _magnitudes(values: Array) -> Array:
    """A mask's stand-in for minus infinity says nothing of the size of its neighbours."""
    sizes = np.nan_to_num(abs(values.astype(np.float64)), nan=0, posinf=0)
    return np.asarray(np.where(sizes < 1e30, sizes, 0))


def _scale(values: Array) -> Array | float:
    if values.dtype.kind in "iu":
        return float(2 ** min(16, 8 * values.itemsize))
    return np.asarray(
        np.fmax(_magnitudes(values).max(initial=1), np.nan_to_num(abs(values), posinf=0))
    )


def _floor(values: Array, level: Level) -> Array:
    """The last operation's own error. An activation's is absolute."""
    if values.dtype.kind != "f":
        return np.full(values.shape, level.factor * level.noise * _scale(values) / 2)
    own = np.nan_to_num(abs(values.astype(np.float64)), posinf=0)
    return np.asarray(2 * level.noise * (1 + own + _with_row(_magnitudes(values) ** 2)))
