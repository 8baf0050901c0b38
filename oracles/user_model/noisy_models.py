"""The primary route's model with noise in it, and in two float types."""

import contextlib
import functools
import math
from collections.abc import Sequence
from pathlib import Path

import attrs
import numpy as np

from seqfuzz.oracles.process.pool import Execution
from seqfuzz.oracles.reference.interpreter import Tensors
from seqfuzz.oracles.user_model.graphs import editing, twins
from seqfuzz.oracles.user_model.hosts import CannotLoad, Host, Hosts
from seqfuzz.oracles.user_model.levels import LEVELS, Loss
from seqfuzz.oracles.user_model.passes import NEW_SESSION
from seqfuzz.oracles.user_model.program import Loading
from seqfuzz.oracles.user_model.routes import noisy_route, plain_route
from seqfuzz.strategies.user_model.case import UserCase
from seqfuzz.strategies.user_model.interface import Format, Role, Rounding

Results = Sequence[Tensors]

# Of weights. Beyond it, two more copies cost too much memory, and numpy too much time.
LARGEST_FOR_FLOAT64 = 128 * 2**20

_UNUSABLE: tuple[type[Exception], ...] = (CannotLoad, *editing.REFUSALS)


class Twins:
    """The model with noise in it, and one implementation of it in two float types."""

    def __init__(self, hosts: Hosts, loading: Loading, primary: Host) -> None:
        self._hosts, self._loading, self._primary = hosts, loading, primary
        self._started: list[Host] = []
        self._noisy: dict[float, Host] = {}
        self._has_run = False
        self.problem = ""  # Why the noisy one does not run, if it does not.
        # The least that noise has done to each output in any case, as its user measures that.
        self.least: dict[tuple[Loss | None, str], float] = {}

    def close(self) -> None:
        for host in self._started:
            host.close()

    def note(self, loss: Loss | None, name: str, measured: float) -> None:
        if not self.problem:
            self.least[loss, name] = min(measured, self.least.get((loss, name), math.inf))

    def noisy_run(self, case: UserCase, loss: Loss | None = None) -> Results:
        loss = loss or Loss(LEVELS[case.interface.rounding].noise)
        if not self.problem:
            try:
                run = self._with(loss, case)
                # If it never ran, each difference would pass for inconclusive.
                self._has_run |= not run.failed
                if self._has_run:
                    return run.results
                self.problem = run.message
            except _UNUSABLE as error:
                self.problem = str(error) or type(error).__name__
        return self._primary.play(case).results

    def plain_runs(self, case: UserCase) -> tuple[Results, Results] | None:
        """In float32 and in float64, where that is possible."""
        types = ("", "float64" * (self._loading.source.format is Format.ONNX))
        with contextlib.suppress(*_UNUSABLE):
            runs = [h.play(case, dtype=t) for h, t in zip(self._plain or (), types, strict=False)]
            if runs and not any(run.failed for run in runs):
                return runs[0].results, runs[1].results
        self._plain = None
        return None

    def _with(self, loss: Loss, case: UserCase) -> Execution:
        kind, level = self._loading.source.format, loss.overall
        if "torch" in self._primary.route.like.modules:
            levels = f"{loss.arithmetic!r}, {loss.weights!r}, {loss.activations}"
            return self._primary.play(case, f"noisy({NEW_SESSION}, {levels})")
        if level not in self._noisy:
            loading = attrs.evolve(self._loading, noise=level)
            if kind is Format.ONNX:
                loading = self._derived(twins.with_noise(self._graph, level))
            self._noisy[level] = self._hosts.start(noisy_route(kind), loading)
            self._started.append(self._noisy[level])
        return self._noisy[level].play(case)

    @functools.cached_property
    def _plain(self) -> tuple[Host, Host] | None:
        loading, kind = self._loading, self._loading.source.format
        narrow, wide = (plain_route(kind, dtype) for dtype in ("float32", "float64"))
        if not narrow or not wide or loading.interface.rounding is not Rounding.FLOAT32:
            return None
        widened = loading
        if kind is Format.ONNX:
            if editing.weight_bytes(self._graph) > LARGEST_FOR_FLOAT64:
                return None
            widened = self._derived(twins.in_float64(self._graph, self._hosts.scratch))
        self._started += [self._hosts.start(narrow, loading), self._hosts.start(wide, widened)]
        return self._started[-2], self._started[-1]

    @functools.cached_property
    def _graph(self) -> editing.Model:
        return editing.light_copy(self._loading.source, self._hosts.scratch)

    def _derived(self, model: editing.Model) -> Loading:
        return attrs.evolve(self._loading, source=editing.save(model, Path(self._hosts.scratch)))


def shaken(case: UserCase, level: float, random: np.random.Generator) -> UserCase:
    """With that much noise on its inputs. Rows that share a steady one have to go on sharing it."""
    ports = [port for port in case.interface.having(Role.VALUES) if not port.steady]
    script = []
    for call in case.script:
        inputs = dict(call.inputs)
        for port in ports:
            values, noise = inputs[port.name], random.standard_normal(inputs[port.name].shape)
            if port.is_float:
                inputs[port.name] = values * (1 + level * noise)
            elif case.interface.rounding is Rounding.INT8:
                inputs[port.name] = (values + np.rint(noise / 2)).clip(port.low, port.high)
        script.append(attrs.evolve(call, inputs=inputs))
    return attrs.evolve(case, script=tuple(script))
