"""Start, watch and replace the worker process of one route."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from multiprocessing.reduction import sendfds
from typing import Any

import attrs
import psutil

from seqfuzz.oracles import worker
from seqfuzz.oracles.reference import Tensors
from seqfuzz.oracles.routes import Route
from seqfuzz.oracles.stage import Device
from seqfuzz.oracles.verdict import HarnessFault

POLL_SECONDS = 0.05
IMPORT_SECONDS = 300
MIB = 2**20
RECYCLE_AFTER_GROWTH = 512 * MIB

# glibc fills new memory from this byte. A runtime that returns memory which it never wrote then
# does so visibly, and whatever ran before it.
POISON = 165

# The working folder and seqfuzz's own stay off the path: a user's onnx.py must not be imported.
_LAUNCH = (
    "import runpy, sys; sys.path = [p for p in sys.path if p];"
    " runpy.run_path(sys.argv.pop(1), run_name='__main__')"
)

_ENVIRONMENT = {
    # One thread each: a campaign has a worker per core, and only a single thread can fork.
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "TF_NUM_INTRAOP_THREADS": "1",
    "ONEDNN_PRIMITIVE_CACHE_CAPACITY": "64",
}


class OutOfTime(Exception):
    """The campaign ended while a worker was being waited for."""


@attrs.frozen
class WorkerSettings:
    python: str = sys.executable
    timeout: float = 30.0  # Seconds for building, for compiling, and for each step.
    memory_limit: int = 4096  # MiB, resident.


@attrs.frozen(eq=False)
class Execution:
    """The tensors of each segment that finished, and why the next one did not."""

    results: list[Tensors]
    failed: str | None = None  # error, harness, unsupported, crash, memory or timeout
    message: str = ""


class _Stopped(Exception):
    """The child is gone, or had to be killed. The arguments are `failed` and `message`."""


class Worker:
    """Importing begins at once, so that several workers can start side by side."""

    def __init__(
        self,
        route: Route,
        device: Device,
        settings: WorkerSettings,
        out_of_time: Callable[[], bool] = lambda: False,
    ) -> None:
        self._route, self._settings, self._out_of_time = route, settings, out_of_time
        self.poison = POISON
        self._imported: dict[str, Any] = {}
        self._child: tuple[psutil.Process, Connection] | None = None
        self._warm_size: int | None = None
        self._output = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115 - closed by close()
        self._socket, theirs = socket.socketpair()
        self._control = Connection(os.dup(self._socket.fileno()))
        arguments = [worker.__file__, str(os.getpid()), str(theirs.fileno()), *route.modules]
        with theirs:
            self._zygote = subprocess.Popen(
                [settings.python, "-c", _LAUNCH, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=self._output,
                stderr=self._output,
                pass_fds=[theirs.fileno()],
                env={**os.environ, **_ENVIRONMENT, **route.environment(device)},
                start_new_session=True,  # Ctrl-C is for the coordinator alone.
            )

    @property
    def is_fresh(self) -> bool:
        """Whether the next program will be the first in its process."""
        return self._child is None

    @property
    def is_lost(self) -> bool:
        """Whether something ended the zygote, such as the kernel when memory ran out."""
        return "versions" in self._imported and self._zygote.poll() is not None

    def versions(self) -> dict[str, str]:
        """Wait for the imports, and return each module's version."""
        self._imported = self._imported or self._from_zygote(IMPORT_SECONDS)
        if "failed" in self._imported:
            raise HarnessFault(f"{self._route.name} cannot be imported: {self._imported['failed']}")
        return dict(self._imported["versions"])

    def run(self, segments: list[str], arrays: Tensors, timeout: float | None = None) -> Execution:
        process, channel = self._child or self._fork()
        self._output.truncate(self._output.seek(0))  # The worker shares this offset.
        results: list[Tensors] = []
        ending: tuple[str | None, str] = (None, "")
        try:
            with contextlib.suppress(ConnectionError):  # Waiting will tell how it died.
                settings = {"cleanup": self._route.runtime.cleanup, "poison": self.poison}
                worker.send(channel, {"segments": segments, **settings}, arrays)
            while True:
                reply, tensors = self._from_child(process, channel, timeout)
                if reply.get("done"):
                    break
                if "failed" in reply:
                    ending = (reply["failed"], reply["message"])
                else:
                    results.append(tensors)
            self._recycle_if_grown(process)
        except _Stopped as stopped:
            ending = stopped.args
        except OutOfTime:
            self.discard_process()
            raise
        return Execution(results, *ending)

    def discard_process(self) -> int:
        """End the child, so that the next program gets a fresh one. Return its wait status."""
        if self._child is None:
            return 0
        (process, channel), self._child = self._child, None
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()
        channel.close()
        try:
            return int(self._from_zygote(IMPORT_SECONDS, patient=True)["status"])
        except HarnessFault:  # The zygote is lost, and took its child along.
            self._zygote.kill()
            self._zygote.wait()
            return signal.SIGKILL

    def close(self) -> None:
        self.discard_process()
        self._zygote.kill()
        self._zygote.wait()
        for resource in (self._control, self._socket, self._output):
            resource.close()

    def _fork(self) -> tuple[psutil.Process, Connection]:
        self.versions()
        ours, theirs = socket.socketpair()
        with theirs, contextlib.suppress(ConnectionError):
            sendfds(self._socket, [theirs.fileno()])
        pid = self._from_zygote(IMPORT_SECONDS, patient=True)["pid"]
        self._child, self._warm_size = (psutil.Process(pid), Connection(ours.detach())), None
        return self._child

    def _from_zygote(self, seconds: float, patient: bool = False) -> dict[str, Any]:
        give_up = time.monotonic() + seconds
        while not self._control.poll(POLL_SECONDS):
            if not patient and self._out_of_time():
                raise OutOfTime
            if time.monotonic() > give_up:
                raise HarnessFault(f"the {self._route.name} worker did not answer in {seconds} s")
        try:
            return worker.receive(self._control)[0]
        except (EOFError, OSError):
            why = self._last_output() or f"exit status {self._zygote.wait()}"
            raise HarnessFault(f"the {self._route.name} worker stopped: {why}") from None

    def _from_child(
        self, process: psutil.Process, channel: Connection, timeout: float | None
    ) -> tuple[dict[str, Any], Tensors]:
        timeout = timeout or self._settings.timeout
        give_up = time.monotonic() + timeout
        while not channel.poll(POLL_SECONDS):
            if self._out_of_time():
                raise OutOfTime
            self._check_memory(process)
            if time.monotonic() > give_up:
                self.discard_process()
                raise _Stopped("timeout", f"no answer in {timeout:g} s")
        try:
            reply = worker.receive(channel)
        except (EOFError, OSError):
            raise _Stopped("crash", self._describe_death()) from None
        self._check_memory(process)
        return reply

    def _check_memory(self, process: psutil.Process) -> None:
        # Polled, because TensorFlow cannot even start under a limit on its address space.
        if _resident(process) > self._settings.memory_limit * MIB:
            self.discard_process()
            raise _Stopped("memory", f"used more than {self._settings.memory_limit} MiB")

    def _recycle_if_grown(self, process: psutil.Process) -> None:
        """Replace a slowly leaking child, before the cap is blamed on an innocent case."""
        size = _resident(process)
        self._warm_size = self._warm_size or size
        headroom = self._settings.memory_limit * MIB - self._warm_size
        if size - self._warm_size > min(RECYCLE_AFTER_GROWTH, headroom / 2):
            self.discard_process()

    def _describe_death(self) -> str:
        code = os.waitstatus_to_exitcode(self.discard_process())
        how = signal.Signals(-code).name if code < 0 else f"exit status {code}"
        return ": ".join(filter(None, [how, self._last_output()]))

    def _last_output(self) -> str:
        self._output.seek(max(0, os.fstat(self._output.fileno()).st_size - 2000))
        lines = self._output.read().decode(errors="replace").strip().splitlines()
        return " ".join(line.strip() for line in lines[-2:])


def _resident(process: psutil.Process) -> int:
    try:
        return int(process.memory_info().rss)
    except psutil.NoSuchProcess:
        return 0
