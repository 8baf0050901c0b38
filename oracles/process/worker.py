"""The worker process. It imports numpy and a runtime, never seqfuzz, so any Python can be one.

It imports the runtime once and then only forks and reaps, which makes a fresh process cheap. A
child executes programs until its socket closes. The sockets are their own descriptors, since
runtimes print to stdout. A child writes each segment's results to a file, which outlives a crash
and wakes nobody, and uses the socket only to say that the program is done.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import gc
import importlib.metadata
import json
import linecache
import os
import resource
import signal
import socket
import sys
import time
import traceback
import types
import warnings
from multiprocessing.connection import Connection
from multiprocessing.reduction import recvfds
from typing import Any, BinaryIO

import numpy as np

PROGRAM = "<program"  # How the file name of each segment starts.
M_PERTURB = -6
LENGTH_BYTES = 8
_PR_SET_PDEATHSIG = 1

# What Python or numpy raise for a mistake in the program's own lines.
_OWN_MISTAKES = (
    *(AssertionError, AttributeError, ImportError, LookupError),
    *(NameError, SyntaxError, TypeError, ValueError),
)


def die_with_parent(parent: int) -> None:
    """A busy process would otherwise outlive a `kill -9` of its parent."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL))
    if os.getppid() != parent:
        os._exit(1)


def pack(header: dict[str, Any], arrays: dict[str, Any]) -> bytes:
    """JSON and raw bytes. A pickle would not pass between versions of numpy."""
    layout = [(name, values.dtype.str, values.shape) for name, values in arrays.items()]
    head = json.dumps([header, layout]).encode() + b"\n"
    return b"".join([head, *(values.tobytes() for values in arrays.values())])


def unpack(packed: bytes) -> tuple[dict[str, Any], dict[str, Any]]:
    offset = packed.index(b"\n") + 1
    header, layout = json.loads(packed[:offset].decode())
    arrays = {}
    for name, dtype, shape in layout:
        values = np.ndarray(shape, dtype, packed, offset).copy()
        arrays[name], offset = values, offset + values.nbytes
    return header, arrays


def send(connection: Connection, header: dict[str, Any], arrays: dict[str, Any]) -> None:
    connection.send_bytes(pack(header, arrays))


def receive(connection: Connection) -> tuple[dict[str, Any], dict[str, Any]]:
    return unpack(connection.recv_bytes())


def _describe(error: BaseException) -> dict[str, str]:
    frames = traceback.extract_tb(error.__traceback__)
    files = [frame.filename for frame in frames]
    numpy_folder = os.path.dirname(np.__file__) + os.sep
    innermost = [name for name in files if not name.startswith(numpy_folder)][-1]
    # pybind11 reports an argument of the wrong type as a RuntimeError.
    mistake = isinstance(error, _OWN_MISTAKES) or "Unable to cast Python instance" in str(error)
    kind = "error"
    if innermost.startswith((PROGRAM, __file__)) and mistake:
        kind = "harness"
    elif innermost.startswith(PROGRAM) and isinstance(error, NotImplementedError):
        kind = "unsupported"
    text = str(error) or f"in {frames[-1].name}: {frames[-1].line}"  # As of a bare assert.
    return {"failed": kind, "message": f"{type(error).__name__}: {text}"}


def _portable(values: Any) -> Any:
    values = np.asarray(values)
    return values.astype(np.float32) if values.dtype.type.__name__ == "bfloat16" else values


@functools.lru_cache(maxsize=1024)
def _compiled(text: str, file: str) -> types.CodeType:
    return compile(text, file, "exec", dont_inherit=True)


class _Child:
    def __init__(self, connection: Connection, replies: BinaryIO) -> None:
        self._connection, self._replies = connection, replies
        # This thread's CPU seconds in the current program. Other threads are the runtime's.
        self._spent: dict[str, float] = {}

    def serve(self) -> None:
        mallopt = getattr(ctypes.CDLL(None), "mallopt", lambda *_: 0)  # Only glibc has it.
        with contextlib.suppress(EOFError, ConnectionError):
            while True:
                request, arrays = receive(self._connection)
                self._spent = dict.fromkeys(("compiling", "building", "running"), 0.0)
                if "program" in sys.modules and not request["continues"]:
                    self._timed("running", self._clean_up, request["cleanup"])
                if "program" not in sys.modules:
                    sys.modules["program"] = types.ModuleType("program")
                namespace = vars(sys.modules["program"])
                namespace.update(arrays)
                mallopt(M_PERTURB, request["poison"])
                self._execute(request, namespace)
                if not request["lasting"]:
                    self._timed("running", self._clean_up, request["cleanup"])
                whole = time.process_time() + sum(os.times()[2:4])
                clocks = {"thread": time.thread_time(), "whole": whole}
                send(self._connection, {**self._spent, **clocks}, {})

    def _execute(self, request: dict[str, Any], namespace: dict[str, Any]) -> None:
        for index, segment in enumerate(request["segments"]):
            # Tracers read the source of the functions that they convert.
            file = f"{PROGRAM} {index}>"
            linecache.cache[file] = (len(segment), None, f"{segment}\n".splitlines(True), file)
            try:
                if index == 0 and request["shared"]:
                    shared, own = segment[: request["shared"]], segment[request["shared"] :]
                    exec(self._timed("compiling", _compiled, shared, file), namespace)
                    segment = "\n" * shared.count("\n") + own
                make = _compiled if index else _compiled.__wrapped__  # No model comes twice.
                code = self._timed("compiling", make, segment, file)
                self._timed("running" if index else "building", exec, code, namespace)
                seen = {name: _portable(v) for name, v in namespace.pop("seen", {}).items()}
            except Exception as error:
                return self._reply(_describe(error), {})
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
            if peak > request["memory_limit"]:
                return self._reply({"failed": "memory"}, {})
            self._reply({}, seen)
        return None

    def _clean_up(self, code: str) -> None:
        """Destructors run here, so that a crash in one counts against this case."""
        vars(sys.modules.pop("program")).clear()
        exec(_compiled(code, "<cleanup>"), {})

    def _timed(self, kind: str, function: Any, *arguments: Any) -> Any:
        started = time.thread_time()
        try:
            return function(*arguments)
        finally:
            self._spent[kind] += time.thread_time() - started

    def _reply(self, header: dict[str, Any], arrays: dict[str, Any]) -> None:
        packed = pack(header, arrays)
        self._replies.write(len(packed).to_bytes(LENGTH_BYTES, "big") + packed)
        self._replies.flush()


def _import(modules: list[str]) -> dict[str, Any]:
    try:
        for name in modules:
            importlib.import_module(name)
    except Exception as error:
        return {"failed": f"{type(error).__name__}: {error}"}
    packages = dict.fromkeys(name.partition(".")[0] for name in modules)
    versions = {name: version for name in packages if (version := _version(name))}
    return {"versions": versions, "seconds": time.process_time(), "machine": os.uname().machine}


def _version(package: str) -> str | None:
    if hasattr(sys.modules[package], "__version__"):
        return str(sys.modules[package].__version__).split("-")[0]  # OpenVINO appends its build.
    for distribution in (package, package.replace("_", "-")):
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            return importlib.metadata.version(distribution)
    return None


def _fork(control: Connection, passing: socket.socket, folder: str) -> int:
    channel, replies = recvfds(passing, 2)
    zygote, child = os.getpid(), os.fork()
    if child == 0:
        try:
            die_with_parent(zygote)
            control.close()
            passing.close()
            os.chdir(folder)
            with open(replies, "wb") as file:
                _Child(Connection(channel), file).serve()
        finally:
            os._exit(0)
    os.close(channel)
    os.close(replies)
    return child


def main() -> None:
    parent, descriptor = map(int, sys.argv[1:3])
    die_with_parent(parent)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    warnings.simplefilter("ignore")
    control, passing = Connection(descriptor), socket.socket(fileno=os.dup(descriptor))
    gc.disable()  # Imports leave little garbage, and looking for it takes an eighth of their time.
    send(control, _import(sys.argv[3:]), {})
    gc.freeze()  # Or each child copies every page that its collector visits.
    gc.enable()
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            request, _ = receive(control)
            if "reap" in request:
                send(control, {"status": os.waitpid(request["reap"], 0)[1]}, {})
            else:
                send(control, {"pid": _fork(control, passing, request["folder"])}, {})
    os._exit(0)  # Unloading a runtime in good order takes seconds.


if __name__ == "__main__":
    main()
