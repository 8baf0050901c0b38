"""Start, watch and replace the worker process of one route."""

import contextlib
import math
import os
import signal
import sys
from collections.abc import Callable
from pathlib import Path

import attrs

from seqfuzz.oracles.errors import HarnessFault
from seqfuzz.oracles.process import emulation, worker
from seqfuzz.oracles.process.child import Child
from seqfuzz.oracles.process.hangs import HangClock
from seqfuzz.oracles.process.memory import MIB
from seqfuzz.oracles.process.meter import Meter, Work
from seqfuzz.oracles.process.zygote import IMPORT_SECONDS, POLL_SECONDS, Imports, OutOfTime, Zygote
from seqfuzz.oracles.reference.interpreter import Tensors
from seqfuzz.oracles.stages.paste import paste
from seqfuzz.oracles.stages.route import Route
from seqfuzz.oracles.stages.stage import Device
from seqfuzz.oracles.stages.target import Target

RECYCLE_AFTER_GROWTH = 384 * MIB

# glibc fills new memory from this byte. A runtime that returns memory which it never wrote then
# does so visibly, and whatever ran before it.
POISON = 165

EMULATED_PATIENCE = 6  # Times the timeout. A software device compiles for seconds, at any step.
NO_EMULATOR = "the emulated GPUs are not set up, or out of date: seqfuzz env create emulated"


@attrs.frozen
class WorkerSettings:
    python: str = sys.executable
    timeout: float = 30.0  # Seconds for building, for compiling, and for each step.
    memory_limit: int = 4096  # MiB, resident.
    legacy_python: str | None = None  # For the routes that need it, in place of `python`.
    folder: Path | None = None  # Where files that programs save are kept.
    tensorflow_python: str | None = None  # For TensorFlow on a GPU.
    emulator: Path | None = None  # Where the software GPUs are installed.

    def python_for(self, route: Route) -> str:
        return self.legacy_python or self.python if route.legacy else self.python

    def imports(self, target: Target) -> Imports:
        route, python = target.route, self.python_for(target.route)
        environment = route.environment(target.device)
        if target.emulated:
            if self.emulator is None:
                raise HarnessFault(NO_EMULATOR)
            environment |= emulation.variables(self.emulator)
        elif target.device is Device.GPU:
            environment |= emulation.HARDWARE_ONLY
            if "tensorflow" in route.runtime.stage.modules:
                python = self.tensorflow_python or python
        return Imports(python, route.modules, frozenset(environment.items()))


@attrs.frozen(eq=False)
class Execution:
    """The tensors of each segment that finished, and why the next one did not."""

    results: list[Tensors]
    failed: str | None = None  # error, harness, unsupported, crash, memory or timeout
    message: str = ""
    in_loading: bool = False  # Of a user's model, whose segments are all steps.
    complaint: str = ""  # Of an emulated device's compiler.
    doubtful: bool = False  # Whether an emulated device ran a kernel that it may get wrong.


class Worker:
    def __init__(
        self,
        target: Target,
        zygote: Zygote,
        settings: WorkerSettings,
        out_of_time: Callable[[], bool],
        meter: Meter | None = None,
    ) -> None:
        self._target, self._route = target, target.route
        self._settings, self._out_of_time = settings, out_of_time
        self.zygote, self._meter = zygote, meter or Meter()
        self.poison = POISON
        # A new process would have every kernel to compile again.
        self.most_growth = math.inf if target.reuses_models else RECYCLE_AFTER_GROWTH
        self._child: Child | None = None
        self._warm_size: int | None = None

    @property
    def is_fresh(self) -> bool:
        """Whether the next program will be the first in its process."""
        return self._child is None

    @property
    def resident(self) -> int:
        return self._child.resident if self._child else 0

    def versions(self) -> dict[str, str]:
        versions = self.zygote.versions()
        self._meter.add(Work.IMPORT, self.zygote.take_import_seconds())
        return versions

    def run(
        self,
        segments: list[str],
        arrays: Tensors,
        timeout: float | None = None,
        lasting: bool = False,
        shared: int = 0,
        continues: bool = False,
    ) -> Execution:
        """`timeout` is for the steps, in place of the settings' own.

        What a `lasting` program defines is there for one that `continues`, in the same child.
        The first `shared` characters are whole statements that many programs begin with.
        """
        child = self._child or self._fork()
        self.zygote.forget_output()
        child.replies.clear()
        request = {
            "segments": segments,
            "lasting": lasting,
            "continues": continues,
            "shared": shared,
            "poison": self.poison,
            "cleanup": self._route.runtime.cleanup,
            "memory_limit": self._settings.memory_limit * MIB,
        }
        with contextlib.suppress(ConnectionError):  # Waiting will tell how it died.
            worker.send(child.channel, request, arrays)
        try:
            execution = self._await(child, timeout)
        except OutOfTime:
            self.discard_process()
            raise
        if execution.failed == "memory":
            self.discard_process()
            return attrs.evolve(
                execution, message=f"used more than {self._settings.memory_limit} MiB"
            )
        if self._target.emulated and self.zygote.has_printed(emulation.DOUBT):
            execution = attrs.evolve(execution, doubtful=True)
        if execution.failed in ("error", "harness") and self._target.device is not Device.CPU:
            # A device's errors can stick to the process, and would fail every later case.
            execution = attrs.evolve(execution, complaint=self.zygote.complaint())
            self.discard_process()
        if self._child:
            self._recycle_if_grown()
        return execution

    def call(
        self,
        code: str,
        timeout: float | None = None,
        lasting: bool = False,
        continues: bool = False,
    ) -> Execution:
        """Run code that calls functions from the runtime's files."""
        stage = self._route.runtime.stage
        pasted = paste(stage.sources, code)
        parts = [*pasted.imports, *pasted.definitions, stage.code, code]
        return self.run(["\n".join(parts)], {}, timeout, lasting, continues=continues)

    def discard_process(self) -> int:
        """End the child, so that the next program gets a fresh one. Return its wait status."""
        if self._child is None:
            return 0
        child, self._child = self._child, None
        status = self.zygote.reap(child.process)
        child.close()
        return status

    def _fork(self) -> Child:
        self.versions()
        self._child, self._warm_size = self.zygote.fork(self._settings.folder), None
        child, preparation = self._child, self._route.runtime.prepare
        if preparation and (prepared := self.call(preparation, IMPORT_SECONDS)).failed:
            self.discard_process()
            raise HarnessFault(f"{self._route.name} cannot be prepared: {prepared.message}")
        return child

    def _await(self, child: Child, timeout: float | None) -> Execution:
        on_device = EMULATED_PATIENCE if self._target.emulated else 1
        for_setup = max(timeout or 0, self._settings.timeout * self._route.slowness) * on_device
        for_step = (timeout or self._settings.timeout) * self._route.step_slowness * on_device
        results: list[Tensors] = []
        ending: tuple[str | None, str] = (None, "")
        clock = None
        while True:
            ended = child.has_ended(within=POLL_SECONDS)
            for reply, tensors in child.replies.new():
                clock = None
                if "failed" in reply:
                    ending = (reply["failed"], reply.get("message", ""))
                else:
                    results.append(tensors)
            if ended:
                break
            if self._out_of_time():
                raise OutOfTime
            # Polled, because TensorFlow cannot even start under a limit on its address space.
            if child.resident > self._settings.memory_limit * MIB:
                return Execution(results, "memory")
            in_setup = len(results) < len(self._route.stages)
            clock = clock or HangClock(child.process, for_setup if in_setup else for_step)
            if clock.has_run_out():
                self.discard_process()
                return Execution(results, "timeout", f"no answer in {clock.seconds:g} s")
        try:
            self._charge(child, worker.receive(child.channel)[0])
        except (EOFError, OSError):
            return Execution(results, "crash", self._describe_death())
        return Execution(results, *ending)

    def _charge(self, child: Child, spent: dict[str, float]) -> None:
        thread, whole = (spent[clock] - child.clocks[clock] for clock in ("thread", "whole"))
        child.clocks = spent
        transport = thread - spent["compiling"] - spent["building"] - spent["running"]
        build = spent["compiling"] + (0 if self._route.builder.is_tested else spent["building"])
        self._meter.add(Work.TRANSPORT, transport)
        self._meter.add(Work.BUILD, build)
        self._meter.add(Work.RUNTIME, whole - transport - build)

    def _recycle_if_grown(self) -> None:
        """Replace a slowly leaking child, before the cap is blamed on an innocent case."""
        size = self.resident
        self._warm_size = self._warm_size or size
        headroom = self._settings.memory_limit * MIB - self._warm_size
        if size - self._warm_size > min(self.most_growth, headroom / 2):
            self.discard_process()

    def _describe_death(self) -> str:
        code = os.waitstatus_to_exitcode(self.discard_process())
        how = signal.Signals(-code).name if code < 0 else f"exit status {code}"
        return ": ".join(filter(None, [how, self.zygote.last_output()]))
