"""How close a route stays to the primary one, in the figures that people compare models by."""

import collections
from typing import Any

import attrs
import numpy as np

from seqfuzz.oracles.user_model.lossy import row_size
from seqfuzz.oracles.user_model.noisy_models import Results
from seqfuzz.strategies.arrays import Array
from seqfuzz.strategies.user_model.case import UserCase
from seqfuzz.strategies.user_model.feeds import streams_so_far
from seqfuzz.strategies.user_model.interface import Port, Role

_LARGEST = 1e9  # Stands for the error of a result that is not finite.


@attrs.define
class Span:
    rows: int = 0
    total: float = 0
    largest: float = 0

    def add(self, errors: Array) -> None:
        self.rows, self.total = self.rows + errors.size, self.total + float(errors.sum())
        self.largest = float(errors.max(initial=self.largest))

    @property
    def mean(self) -> float:
        return self.total / max(1, self.rows)


@attrs.define
class Fidelity:
    """The error of logits is their KL divergence in nats, and any other output's is relative."""

    output: Port
    overall: Span = attrs.field(factory=Span)
    same_top: int = 0
    # By the power of two that the position in the stream is up to.
    spans: dict[int, Span] = attrs.field(factory=lambda: collections.defaultdict(Span))

    @staticmethod
    def output_of(case: UserCase) -> Port | None:
        fed = {port.fed_by for port in case.interface.having(Role.STATE)}
        floats = (port for port in case.compared if port.is_float)
        return min(floats, key=lambda port: (not port.logits, port.name in fed), default=None)

    @property
    def measure(self) -> str:
        return "KL divergence" if self.output.logits else "relative error"

    def add(self, case: UserCase, expected: Results, actual: Results) -> None:
        name, time = self.output.name, self.output.axis(case.interface.time)
        for tokens, right, found in zip(streams_so_far(case), expected, actual, strict=False):
            if name not in right or name not in found or right[name].shape != found[name].shape:
                return
            counts = right[name].any(axis=-1) & np.isfinite(right[name].max(axis=-1, initial=0))
            positions = np.full(counts.shape, case.interface.length(tokens.shape[1]))
            if time is not None and time < counts.ndim:
                positions += np.indices(counts.shape)[time] + 1 - counts.shape[time]
            errors = self._errors(right[name][counts], found[name][counts])
            self.overall.add(errors)
            ends = 2 ** np.ceil(np.log2(positions[counts].clip(1))).astype(int)
            for end in np.unique(ends).tolist():
                self.spans[end].add(errors[ends == end])

    def _errors(self, expected: Array, actual: Array) -> Array:
        with np.errstate(all="ignore"):
            expected, actual = expected.astype(np.float64), actual.astype(np.float64)
            if self.output.logits:
                self.same_top += int((expected.argmax(-1) == actual.argmax(-1)).sum())
                right, found = _log_softmax(expected), _log_softmax(actual)
                errors = np.where(right > -700, np.exp(right) * (right - found), 0).sum(-1).clip(0)
            else:
                errors = (row_size(actual - expected) / row_size(expected))[:, 0]
        return np.asarray(np.nan_to_num(errors, nan=_LARGEST).clip(max=_LARGEST))

    def as_json(self) -> dict[str, Any]:
        def figures(span: Span) -> dict[str, float]:
            errors = {"mean": span.mean, "largest": span.largest}
            return {"rows": span.rows} | {name: float(f"{e:.3g}") for name, e in errors.items()}

        top = self.same_top / max(1, self.overall.rows) if self.output.logits else None
        return {
            "output": self.output.name,
            "measure": self.measure,
            "top1": top and round(top, 4),
            **figures(self.overall),
            "by_position": [
                {"up_to": n, **figures(span)} for n, span in sorted(self.spans.items())
            ],
        }


def _log_softmax(logits: Array) -> Array:
    shifted = logits - logits.max(-1, keepdims=True, initial=-np.inf)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(-1, keepdims=True)))
