"""The worker process. It imports numpy and a runtime, never seqfuzz, so any Python can be one.

It imports the runtime once and then only forks, which makes a fresh process cheap. Each child
executes programs until its socket closes. The sockets are their own descriptors, since runtimes
print to stdout.
"""

from __future__ import annotations

import contextlib
import ctypes
import gc
import importlib
import json
import os
import resource
import signal
import socket
import sys
import traceback
import warnings
from multiprocessing.connection import Connection
from multiprocessing.reduction import recvfds
from typing import Any

import numpy as np

PROGRAM = "<program>"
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
    files = [frame.filename for frame in traceback.extract_tb(error.__traceback__)]
    numpy_folder = os.path.dirname(np.__file__) + os.sep
    innermost = [name for name in files if not name.startswith(numpy_folder)][-1]
    # pybind11 reports an argument of the wrong type as a RuntimeError.
    mistake = isinstance(error, _OWN_MISTAKES) or "Unable to cast Python instance" in str(error)
    kind = "error"
    if innermost in (PROGRAM, __file__) and mistake:
        kind = "harness"
    elif innermost == PROGRAM and isinstance(error, NotImplementedError):
        kind = "unsupported"
    return {"failed": kind, "message": f"{type(error).__name__}: {error}"}


def _portable(values: Any) -> Any:
    values = np.asarray(values)
    return values.astype(np.float32) if values.dtype.name == "bfloat16" else values


def _execute(connection: Connection, segments: list[str], namespace: dict[str, Any]) -> None:
    for segment in segments:
        try:
            exec(compile(segment, PROGRAM, "exec"), namespace)
            seen = {name: _portable(v) for name, v in namespace.pop("seen", {}).items()}
        except Exception as error:
            send(connection, _describe(error), {})
            return
        send(connection, {}, seen)


def _serve(connection: Connection) -> None:
    mallopt = getattr(ctypes.CDLL(None), "mallopt", lambda *_: 0)  # Only glibc has it.
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            request, namespace = receive(connection)
            namespace["__name__"] = "program"
            mallopt(M_PERTURB, request["poison"])
            _execute(connection, request["segments"], namespace)
            # Destructors run here, so that a crash in one counts against this case.
            namespace.clear()
            exec(request["cleanup"], {})
            send(connection, {"done": True}, {})


def _import(modules: list[str]) -> dict[str, Any]:
    try:
        loaded = {name: importlib.import_module(name) for name in modules}
    except Exception as error:
        return {"failed": f"{type(error).__name__}: {error}"}
    # OpenVINO appends its build and its branch.
    return {"versions": {n: str(m.__version__).split("-")[0] for n, m in loaded.items()}}


def main() -> None:
    parent, descriptor = map(int, sys.argv[1:3])
    die_with_parent(parent)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    warnings.simplefilter("ignore")
    control, passing = Connection(descriptor), socket.socket(fileno=os.dup(descriptor))
    send(control, _import(sys.argv[3:]), {})
    gc.freeze()  # Or each child copies every page that its collector visits.
    zygote = os.getpid()
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            (channel,) = recvfds(passing, 1)
            child = os.fork()
            if child == 0:
                try:
                    die_with_parent(zygote)
                    control.close()
                    passing.close()
                    _serve(Connection(channel))
                finally:
                    os._exit(0)
            os.close(channel)
            send(control, {"pid": child}, {})
            send(control, {"status": os.waitpid(child, 0)[1]}, {})
    os._exit(0)  # Unloading a runtime in good order takes seconds.


if __name__ == "__main__":
    main()
