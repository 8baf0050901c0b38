"""Workers that load a user's model once, and then run script after script on it."""

import contextlib
import itertools
import json
import math
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

import attrs
import numpy as np

from seqfuzz.oracles.differential import root_cause
from seqfuzz.oracles.process.pool import Execution, Worker, WorkerSettings
from seqfuzz.oracles.process.zygote import Imports, Zygote
from seqfuzz.oracles.stages.stage import Device
from seqfuzz.oracles.stages.target import Target
from seqfuzz.oracles.user_model.history import History
from seqfuzz.oracles.user_model.passes import NEW_SESSION, write_passes
from seqfuzz.oracles.user_model.program import Code, Loading, preamble, write_setup
from seqfuzz.oracles.user_model.results import as_the_artifacts, without_padding
from seqfuzz.oracles.user_model.routes import UserRoute
from seqfuzz.strategies.user_model.case import UserCase
from seqfuzz.strategies.user_model.feeds import for_the_source

LOADING_SLOWNESS = 20  # Times the timeout, as for the slowest converter.
SLOW_PATIENCE = 4  # A large model on reference kernels is slow, and that is no hang.
OPENING = Code(["new_session()"], {})  # The least that shows a model to be loaded.

# Every script's code, so that all of the stream's methods are there for later ones.
_ANY_SCRIPT = (
    "Stream(copied(joined(rows_of(noisy())))).infer().infer_outputs().reorder().trim()"
    ".reset().save().restore().reset_all().query().set()"
)


class CannotLoad(Exception):
    def __init__(self, execution: Execution) -> None:
        super().__init__(execution.message.removeprefix("NotImplementedError: "))
        self.execution = execution


@attrs.define(eq=False)
class Host:
    route: UserRoute
    target: Target  # Of the drawn route that it is like.
    loading: Loading
    worker: Worker
    timeout: float
    history: History = attrs.field(factory=History)  # Of the latest process, even a dead one.
    in_effect: dict[str, str] = attrs.field(factory=dict)  # What the runtime says, once loaded.
    _patience: float | None = None

    @property
    def device(self) -> Device:
        return self.target.device

    def run(self, script: Code) -> Execution:
        """The results have at least one axis."""
        if self.worker.is_fresh:
            self.history = History()
            setup = write_setup(self.loading, self.route, self.device)
            asking = attrs.evolve(setup, segments=[*setup.segments, self.route.asks])
            said = self._load(asking).results[0].items()
            self.in_effect = {name: ", ".join(map(str, values.flat)) for name, values in said}
        execution = self.worker.run(
            script.segments, script.arrays, self._patience, lasting=True, continues=True
        )
        if execution.failed == "timeout" and self._patience is None:
            self._patience = self.timeout * SLOW_PATIENCE
            return self.run(script)
        results = [{n: np.atleast_1d(v) for n, v in seen.items()} for seen in execution.results]
        return self._worded(attrs.evolve(execution, results=results))

    def play(self, case: UserCase, session: str = NEW_SESSION, dtype: str = "") -> Execution:
        """Its results are as the checked model's, with no padding. `dtype` is for float inputs."""
        own = for_the_source(case) if self.loading.is_source else case
        for port in (port for port in own.interface.inputs if port.is_float and dtype):
            retyped = own.interface.with_input(attrs.evolve(port, dtype=dtype))
            own = attrs.evolve(own, interface=retyped)
        run, results = self.run(write_passes(own, session=session)), []
        for call, seen in zip(itertools.cycle(case.script), run.results):
            seen = as_the_artifacts(case, call, seen) if self.loading.is_source else seen
            results.append(without_padding(case, call, seen))
        return attrs.evolve(run, results=results)

    def describe(self) -> dict[str, Any]:
        """What the format's loader says of the model."""
        digest = "digest_of(weights_of(model))" if self.loading.source.format.is_factory else '""'
        saying = f'json.dumps({{**describe(model), "sha256": {digest}}})'
        code = f'import json\nmodel = load()\nseen = {{"json": np.array({saying})}}'
        execution = self._load(write_setup(self.loading, self.route, self.device, code))
        self.close()
        return dict(json.loads(str(execution.results[0]["json"])))

    def close(self) -> None:
        self.worker.discard_process()

    def _load(self, setup: Code) -> Execution:
        kind = self.loading.source.format
        imports, definitions = preamble(kind, self.route, [*setup.segments, _ANY_SCRIPT])
        program = "\n".join([*imports, *definitions, *setup.segments])
        longest_wait = self.timeout * LOADING_SLOWNESS
        # Loading it again is slow, and its first calls grow by its own size.
        self.worker.most_growth = math.inf
        execution = self.worker.run([program], setup.arrays, longest_wait, lasting=True)
        if execution.failed:
            self.close()
            raise CannotLoad(self._worded(execution))
        return execution

    def _worded(self, execution: Execution) -> Execution:
        if execution.failed == "memory":  # The model may well need that much.
            message = f"{self.route.name} {execution.message}. Raise --memory-limit."
            return attrs.evolve(execution, failed="harness", message=message)
        if execution.failed not in ("error", "harness"):
            return execution
        stages = self.route.like.stages
        stage = stages[-1] if execution.results or len(stages) < 3 else stages[1]
        return attrs.evolve(execution, message=root_cause(execution.message, stage))


class Hosts:
    """Owns the processes, and a folder for the models that are derived from the user's."""

    def __init__(
        self, settings: WorkerSettings, out_of_time: Callable[[], bool] = lambda: False
    ) -> None:
        self.settings, self.out_of_time = settings, out_of_time
        self._zygotes: dict[Imports, Zygote] = {}
        self._stack = contextlib.ExitStack()
        self.scratch = Path(self._stack.enter_context(tempfile.TemporaryDirectory("", "seqfuzz-")))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def start(self, route: UserRoute, loading: Loading, target: Target | None = None) -> Host:
        """Importing begins at once, and loading with the first script."""
        target = target or Target(route.like)
        imports = self.settings.imports(target)
        if imports not in self._zygotes:
            self._zygotes[imports] = Zygote(imports, self.out_of_time)
            self._stack.callback(self._zygotes[imports].close)
        worker = Worker(target, self._zygotes[imports], self.settings, self.out_of_time)
        return Host(route, target, loading, worker, self.settings.timeout)
