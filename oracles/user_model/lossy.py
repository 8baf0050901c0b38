"""Compare results that compression or a lower precision sets apart, a row at a time.

A single element of such a result says little. A row's error, such as that of one token's logits
without their mean, does. The weights' error is read from the file, and the primary route runs with
noise of that size, and of the arithmetic and the cache in effect. A row's budget is 4 times the RMS
by which noise moves it, or moves the mean row if that is more, and 8 times for a row of under 64
numbers. The metamorphic oracles leave the weights' share out, so that they still see a fault in the
state of a heavily compressed model.

Against a source, an error of 100 float32 budgets needs no second measurement, nor does a wide row
at 5 budgets. A case is inconclusive if most rows are within budget and yet off by half their size.
"""

from collections.abc import Sequence

import attrs
import numpy as np

from seqfuzz.oracles.reference.budget import Effort
from seqfuzz.oracles.user_model.levels import BY_ROW, CENTRED, Loss
from seqfuzz.oracles.user_model.noisy_models import Results, Twins, shaken
from seqfuzz.oracles.verdict import Outcome, Verdict, Wrong
from seqfuzz.strategies.arrays import Array
from seqfuzz.strategies.user_model.case import UserCase
from seqfuzz.strategies.user_model.simpler import FEW_CALLS

WIDE_ROW = 64  # From this size on, a row's error varies little from one noisy run to the next.
WIDE_FACTOR, NARROW_FACTOR = 4, 8
CAP = 0.5  # A row that is off by this share of its size has not been shown to agree.
BEYOND_DOUBT = 5  # Times a wide row's budget from one noisy run.
FAR = 20  # Times the budget that needs no noisy run.
_RUNS = (0, 1, Effort.QUICK.value, Effort.CONFIRM.value)


@attrs.frozen(eq=False)
class Pair:
    """Two tensors that should be equal, and where their budget is."""

    step: int
    name: str
    expected: Array
    actual: Array
    part: tuple[slice, ...] = ()


def centred(values: Array, logits: bool) -> Array:
    """Logits that a model rules out are left out."""
    values = values.astype(np.promote_types(values.dtype, np.float32))
    if not logits:
        return values
    possible = ~(values < -1e4)
    mean = np.where(possible, values, 0).sum(-1, keepdims=True) / possible.sum(-1, keepdims=True)
    return np.where(possible, values - mean.astype(values.dtype), 0)


def row_size(values: Array) -> Array:
    return np.asarray(np.sqrt(np.mean(np.square(values), -1, keepdims=True, dtype=np.float64)))


@attrs.frozen(eq=False)
class _Rows:
    pair: Pair
    error: Array
    scale: Array  # Infinite for a row of padding, and for one that the model has no values for.

    @property
    def is_wide(self) -> bool:
        return bool(self.pair.expected.shape[-1] >= WIDE_ROW)


@attrs.define(eq=False)
class LossyComparison:
    twins: Twins
    case: UserCase
    results: Results  # The primary route's.
    _noise: dict[Loss, list[list[dict[str, Array]]]] = attrs.field(factory=dict)  # By run and call.

    def of(
        self, pairs: Sequence[Pair], wrong: Wrong, judged: set[str], loss: Loss, most: Effort
    ) -> tuple[Outcome, float]:
        """The outcome, and the largest share of its budget that a row used."""
        with np.errstate(all="ignore"):
            rows = [self._rows(p) for p in pairs if p.expected.size and p.actual.dtype.kind == "f"]
            # Noise is dear on a long stream, so a call that stands out is judged before the rest.
            far = (row for row in rows if (row.error > FAR * self._unmeasured(row, loss)).any())
            first = next(far, None) if rows and rows[-1].pair.step >= FEW_CALLS else None
            if first and first.pair.step < rows[-1].pair.step:
                early = [row for row in rows if row.pair.step <= first.pair.step]
                found = self._of(pairs, early, wrong, judged, loss, most)
                if found[0].verdict.is_failure:
                    return found
            return self._of(pairs, rows, wrong, judged, loss, most)

    def _of(
        self,
        pairs: Sequence[Pair],
        rows: list[_Rows],
        wrong: Wrong,
        judged: set[str],
        loss: Loss,
        most: Effort,
    ) -> tuple[Outcome, float]:
        budgets, measured = [self._unmeasured(row, loss) for row in rows], 0
        for runs in _RUNS[1:]:
            suspects = [r for r, b in zip(rows, budgets, strict=True) if (r.error > b).any()]
            enough = runs > Effort.QUICK.value and all(row.is_wide for row in suspects)
            if runs == Effort.QUICK.value and suspects and suspects[0].is_wide:
                enough = bool(
                    (suspects[0].error > BEYOND_DOUBT * budgets[rows.index(suspects[0])]).any()
                )
            if not suspects or enough or runs > most.value:
                break
            calls = suspects[-1].pair.step + 1
            measured = calls * (not self.twins.problem)
            spreads = self._spreads(loss, runs, calls)
            budgets = [
                self._budget(row, spreads, loss) if row.pair.step < calls else budget
                for row, budget in zip(rows, budgets, strict=True)
            ]
        shares = (r.error / b for r, b in zip(rows, budgets, strict=True) if r.pair.step < measured)
        used = max((float(np.nan_to_num(share).max()) for share in shares), default=0.0)
        return self._outcome(pairs, rows, budgets, wrong, judged, loss), used

    def _outcome(
        self,
        pairs: Sequence[Pair],
        rows: list[_Rows],
        budgets: list[Array],
        wrong: Wrong,
        judged: set[str],
        loss: Loss,
    ) -> Outcome:
        close = far = 0
        for row, budget in zip(rows, budgets, strict=True):
            used = np.where((row.error == 0) | np.isinf(budget), 0, row.error / budget)
            if (used > 1).any():
                judged.add(row.pair.name)
                return self._mismatch(row, budget, used, wrong, loss)
            counted, near = np.isfinite(row.scale), row.error <= CAP * row.scale
            close, far = close + (counted & near).sum(), far + (counted & ~near).sum()
            judged.update([row.pair.name] if (counted & near).any() else [])
        exact = [pair for pair in pairs if pair.actual.dtype.kind != "f"]
        same = [pair.name for pair in exact if np.array_equal(pair.expected, pair.actual)]
        judged.update(same)
        if far > close:
            why = f"noise like that of {loss.words} alone changes its results as much"
            return Outcome(Verdict.INCONCLUSIVE, message=why)
        if exact and not (close or same):
            why = f"its results are whole numbers, which {loss.words} may change"
            return Outcome(Verdict.INCONCLUSIVE, message=why)
        return Outcome(Verdict.AGREE)

    def _is_logits(self, name: str) -> bool:
        return any(port.logits and port.name == name for port in self.case.interface.outputs)

    def _rows(self, pair: Pair) -> _Rows:
        expected, actual = (
            centred(v, self._is_logits(pair.name)) for v in (pair.expected, pair.actual)
        )
        known = np.isfinite(expected).all(-1, keepdims=True)
        error = np.nan_to_num(row_size(actual - expected), nan=np.inf, posinf=np.inf)
        size = row_size(expected)
        # A few numbers may all be near zero, where an activation's error is absolute.
        scale = size if expected.shape[-1] >= WIDE_ROW else np.maximum(size, 0.5)
        counts = known & ((size > 0) | (error > 0))
        return _Rows(pair, np.where(known, error, 0), np.where(counts, scale, np.inf))

    def _unmeasured(self, row: _Rows, loss: Loss) -> Array:
        """Below what any case so far has been allowed."""
        least = self.twins.least.get((loss, row.pair.name), 0.0)
        return np.asarray(max(WIDE_FACTOR * least / 2, loss.arithmetic / 2) * row.scale)

    def _spreads(self, loss: Loss, runs: int, calls: int) -> list[dict[str, Array]]:
        """How far noise moves each row, and at least as far as it does its output's mean row."""
        done = self._noise[loss] = [run for run in self._noise.get(loss, []) if len(run) >= calls]
        case = attrs.evolve(self.case, relation=None).with_calls(range(calls))
        while len(done) < runs:
            noisy = self.twins.noisy_run(
                shaken(case, loss.arithmetic, np.random.default_rng(len(done))), loss
            )
            done.append([self._moved(s, noisy[s] if s < len(noisy) else {}) for s in range(calls)])
        spreads = [
            {n: np.sqrt(np.mean([run[step][n] ** 2 for run in done], 0)) for n in done[0][step]}
            for step in range(calls)
        ]
        for name in {name for spread in spreads for name in spread}:
            steps = [step for step, spread in enumerate(spreads) if name in spread]
            moved = np.concatenate([spreads[step][name] for step in steps], axis=None)
            exact = (self.results[step][name] for step in steps)
            scales = np.concatenate(
                [self._rows(Pair(0, name, v, v)).scale for v in exact], axis=None
            )
            if (counts := np.isfinite(moved) & np.isfinite(scales)).any():
                self.twins.note(loss, name, float(np.median(moved[counts] / scales[counts])))
                for step in steps:
                    spreads[step][name] = np.maximum(spreads[step][name], moved[counts].mean())
        return spreads

    def _moved(self, step: int, noisy: dict[str, Array]) -> dict[str, Array]:
        moved = {}
        for name, exact in self.results[step].items():
            if exact.size and exact.dtype.kind == "f":
                fits = name in noisy and noisy[name].shape == exact.shape and not self.twins.problem
                other = noisy[name] if fits else np.full(exact.shape, np.nan)
                moved[name] = self._rows(Pair(step, name, exact, other)).error
        return moved

    def _budget(self, row: _Rows, spreads: list[dict[str, Array]], loss: Loss) -> Array:
        if self.twins.problem:  # Only a gross difference is then sure to be one.
            return np.asarray(CAP * row.scale)
        pair, factor = row.pair, WIDE_FACTOR if row.is_wide else NARROW_FACTOR
        spread = spreads[pair.step].get(pair.name, np.array(np.inf))
        part = pair.part[: spread.ndim - 1]
        return np.asarray(factor * spread[part] + loss.arithmetic * row.scale)

    def _mismatch(
        self, row: _Rows, budget: Array, used: Array, wrong: Wrong, loss: Loss
    ) -> Outcome:
        pair, logits = row.pair, self._is_logits(row.pair.name)
        at = tuple(map(int, np.unravel_index(used.argmax(), used.shape)))
        message = (
            f"{pair.name}{list(at[:-1]) or ''} is off by {row.error[at]:.2g} (root mean square), "
            f"and the budget for {loss.words} is {budget[at]:.2g}"
        )
        expected, actual = (centred(v, logits).astype(float) for v in (pair.expected, pair.actual))
        each = np.broadcast_to(np.where(used > 1, budget, np.inf), expected.shape).copy()
        details = (BY_ROW, *[CENTRED] * logits)
        tensors = (expected, actual, each)
        return Outcome(
            Verdict.MISMATCH, wrong, pair.step, message, pair.name, (), *tensors, details=details
        )
