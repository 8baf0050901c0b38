"""The worker process. It imports numpy and a runtime, never seqfuzz, so any Python can be one.

It imports the runtime once and then only forks and reaps, which makes a fresh process cheap. A
child executes programs until its socket closes. The sockets are their own descriptors, since
runtimes print to stdout.
"""

from __future__ import annotations

import contextlib
import ctypes
import gc
import importlib.metadata
import json
import linecache
import os
import resource
import signal
import socket
import sys
import traceback
import types
import warnings
from multiprocessing.connection import Connection
from multiprocessing.reduction import recvfds
from typing import Any

import numpy as np

PROGRAM = "<program"  # How the file name of each segment starts.
M_PERTURB = -6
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


def send(connection: Connection, header: dict[str, Any], arrays: dict[str, Any]) -> None:
    """Send JSON and raw bytes. A pickle would not pass between versions of numpy."""
    layout = [(name, values.dtype.str, values.shape) for name, values in arrays.items()]
    head = json.dumps([header, layout]).encode() + b"\n"
    connection.send_bytes(b"".join([head, *(values.tobytes() for values in arrays.values())]))


def receive(connection: Connection) -> tuple[dict[str, Any], dict[str, Any]]:
    head, _, body = connection.recv_bytes().partition(b"\n")
    header, layout = json.loads(head)
    arrays, offset = {}, 0
    for name, dtype, shape in layout:
        values = np.ndarray(shape, dtype, body, offset).copy()
        arrays[name], offset = values, offset + values.nbytes
    return header, arrays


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
    return values.astype(np.float32) if values.dtype.name == "bfloat16" else values


def _execute(connection: Connection, segments: list[str], namespace: dict[str, Any]) -> None:
    for index, segment in enumerate(segments):
        # Tracers read the source of the functions that they convert.
        file = f"{PROGRAM} {index}>"
        linecache.cache[file] = (len(segment), None, f"{segment}\n".splitlines(True), file)
        try:
            exec(compile(segment, file, "exec", dont_inherit=True), namespace)
            seen = {name: _portable(v) for name, v in namespace.pop("seen", {}).items()}
        except Exception as error:
            send(connection, _describe(error), {})
            return
        send(connection, {}, seen)


def _serve(connection: Connection) -> None:
    mallopt = getattr(ctypes.CDLL(None), "mallopt", lambda *_: 0)  # Only glibc has it.
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            request, arrays = receive(connection)
            if not request["lasting"] or "program" not in sys.modules:
                sys.modules["program"] = types.ModuleType("program")
            namespace = vars(sys.modules["program"])
            namespace.update(arrays)
            mallopt(M_PERTURB, request["poison"])
            _execute(connection, request["segments"], namespace)
            if not request["lasting"]:
                # Destructors run here, so that a crash in one counts against this case.
                vars(sys.modules.pop("program")).clear()
                exec(request["cleanup"], {})
            send(connection, {"done": True}, {})


def _import(modules: list[str]) -> dict[str, Any]:
    try:
        for name in modules:
            importlib.import_module(name)
    except Exception as error:
        return {"failed": f"{type(error).__name__}: {error}"}
    packages = dict.fromkeys(name.partition(".")[0] for name in modules)
    return {"versions": {name: version for name in packages if (version := _version(name))}}


def _version(package: str) -> str | None:
    if hasattr(sys.modules[package], "__version__"):
        return str(sys.modules[package].__version__).split("-")[0]  # OpenVINO appends its build.
    for distribution in (package, package.replace("_", "-")):
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            return importlib.metadata.version(distribution)
    return None


def _fork(control: Connection, passing: socket.socket, folder: str) -> int:
    (channel,) = recvfds(passing, 1)
    zygote, child = os.getpid(), os.fork()
    if child == 0:
        try:
            die_with_parent(zygote)
            control.close()
            passing.close()
            os.chdir(folder)
            _serve(Connection(channel))
        finally:
            os._exit(0)
    os.close(channel)
    return child


def main() -> None:
    parent, descriptor = map(int, sys.argv[1:3])
    die_with_parent(parent)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    warnings.simplefilter("ignore")
    control, passing = Connection(descriptor), socket.socket(fileno=os.dup(descriptor))
    send(control, _import(sys.argv[3:]), {})
    gc.freeze()  # Or each child copies every page that its collector visits.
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
