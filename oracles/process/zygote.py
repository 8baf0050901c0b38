"""The process that has imported a route's packages, and forks its workers."""

import contextlib
import os
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from multiprocessing.reduction import sendfds
from pathlib import Path
from typing import Any

import attrs
import psutil

from seqfuzz.oracles.errors import HarnessFault
from seqfuzz.oracles.process import emulation, worker
from seqfuzz.oracles.process.child import Child, Replies, resident

POLL_SECONDS = 0.05
IMPORT_SECONDS = 300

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
    # A converter may import a runtime that is not on its route.
    "OPENVINO_TELEMETRY_OPTOUT": "1",
    "ORT_DISABLE_TELEMETRY": "1",
}


class OutOfTime(Exception):
    """The campaign ended while a worker was being waited for."""


@attrs.frozen
class Imports:
    """Routes that agree on all of this share a zygote."""

    python: str
    modules: tuple[str, ...]
    environment: frozenset[tuple[str, str]]


class Zygote:
    """Importing begins at once, so that several can start side by side."""

    def __init__(self, imports: Imports, out_of_time: Callable[[], bool]) -> None:
        self._name, self._out_of_time = ", ".join(imports.modules), out_of_time
        self._imported: dict[str, Any] = {}
        # Runtimes leave files behind, and a worker that is killed cannot remove its own.
        self._scratch = tempfile.TemporaryDirectory(prefix="seqfuzz-", ignore_cleanup_errors=True)
        self._output = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115 - closed by close()
        self._socket, theirs = socket.socketpair()
        self._control = Connection(os.dup(self._socket.fileno()))
        arguments = [worker.__file__, str(os.getpid()), str(theirs.fileno()), *imports.modules]
        environment = {**os.environ, **_ENVIRONMENT, "TMPDIR": self._scratch.name}
        with theirs:
            self._process = subprocess.Popen(
                [imports.python, "-c", _LAUNCH, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=self._output,
                stderr=self._output,
                pass_fds=[theirs.fileno()],
                env=environment
                | emulation.in_scratch(dict(imports.environment), self._scratch.name),
                start_new_session=True,  # Ctrl-C is for the coordinator alone.
            )

    @property
    def is_lost(self) -> bool:
        """Whether something ended it, such as the kernel when memory ran out."""
        return "versions" in self._imported and self._process.poll() is not None

    @property
    def resident(self) -> int:
        return (
            0 if self._process.poll() is not None else resident(psutil.Process(self._process.pid))
        )

    def versions(self) -> dict[str, str]:
        """Wait for the imports, and return each package's version."""
        self._imported = self._imported or self._answer(patient=False)
        if "failed" in self._imported:
            raise HarnessFault(f"{self._name} cannot be imported: {self._imported['failed']}")
        return dict(self._imported["versions"])

    @property
    def architecture(self) -> str:
        """Its interpreter's, which may be emulated."""
        self.versions()
        return str(self._imported["machine"])

    def take_import_seconds(self) -> float:
        """Their CPU time, for the first to ask."""
        return float(self._imported.pop("seconds", 0))

    def fork(self, folder: Path | None) -> Child:
        """Start a child whose programs save their files in `folder`, if they are to last."""
        self.versions()
        emulation.forget_old_kernels(Path(self._scratch.name))
        if folder:
            folder.mkdir(parents=True, exist_ok=True)
        (ours, theirs), replies = socket.socketpair(), Replies()
        with theirs, contextlib.suppress(ConnectionError):
            worker.send(self._control, {"folder": str(folder or self._scratch.name)}, {})
            sendfds(self._socket, [theirs.fileno(), replies.descriptor])
        return Child(self._answer()["pid"], ours, replies)

    def reap(self, child: psutil.Process) -> int:
        """End the child, and return its wait status."""
        with contextlib.suppress(psutil.NoSuchProcess):
            child.kill()
        try:
            worker.send(self._control, {"reap": child.pid}, {})
            return int(self._answer()["status"])
        except (HarnessFault, ConnectionError):  # The zygote is lost, and took its child along.
            self._process.kill()
            self._process.wait()
            return signal.SIGKILL

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        for resource in (self._control, self._socket, self._output):
            resource.close()
        self._scratch.cleanup()

    def forget_output(self) -> None:
        self._output.truncate(self._output.seek(0))  # The workers share this offset.

    def last_output(self) -> str:
        return " ".join(line.strip() for line in self._last_lines()[-2:])

    def complaint(self) -> str:
        """Why an emulated device could not compile a kernel, if it could not."""
        said = (line for line in self._last_lines() if line.startswith(emulation.COMPLAINT))
        return next(said, "")

    def has_printed(self, line: str) -> bool:
        self._output.seek(0)
        return line.encode() in self._output.read()

    def _last_lines(self) -> list[str]:
        self._output.seek(max(0, os.fstat(self._output.fileno()).st_size - 2000))
        return self._output.read().decode(errors="replace").strip().splitlines()

    def _answer(self, patient: bool = True) -> dict[str, Any]:
        give_up = time.monotonic() + IMPORT_SECONDS
        while not self._control.poll(POLL_SECONDS):
            if not patient and self._out_of_time():
                raise OutOfTime
            if time.monotonic() > give_up:
                silence = f"did not answer in {IMPORT_SECONDS} s"
                raise HarnessFault(f"the worker for {self._name} {silence}")
        try:
            return worker.receive(self._control)[0]
        except (EOFError, OSError):
            why = self.last_output() or f"exit status {self._process.wait()}"
            raise HarnessFault(f"the worker for {self._name} stopped: {why}") from None
