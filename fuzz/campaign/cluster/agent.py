"""What runs inside a Dask worker: it starts a host for each campaign, and passes bytes on."""

import os
import socket
import subprocess
import sys
import threading
from multiprocessing.connection import Connection
from pathlib import Path

import seqfuzz

_hosts: dict[str, Connection] = {}


def exchange(campaign: str, message: bytes, is_first: bool) -> bytes:
    if is_first:
        _start(campaign)
    try:
        connection = _hosts[campaign]
        connection.send_bytes(message)
        return connection.recv_bytes()
    except (KeyError, EOFError, OSError):
        raise ConnectionError("the process that ran its lanes has ended") from None


def _start(campaign: str) -> None:
    """The host ends when its socket does, and so when this worker dies."""
    ours, theirs = socket.socketpair()
    # The same seqfuzz as here, whatever the working folder holds.
    launch = (
        "import sys; sys.path.insert(0, sys.argv.pop()); import seqfuzz; del sys.path[0];"
        " from seqfuzz.fuzz.campaign.cluster.host import main; main()"
    )
    arguments = [str(theirs.fileno()), str(Path(seqfuzz.__file__).parent.parent)]
    with theirs:
        host = subprocess.Popen(
            [sys.executable, "-P", "-c", launch, *arguments],
            stdin=subprocess.DEVNULL,
            pass_fds=[theirs.fileno()],
            env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
            start_new_session=True,
        )
    _hosts[campaign] = Connection(ours.detach())

    def forget() -> None:
        host.wait()
        del _hosts[campaign]

    threading.Thread(target=forget, daemon=True).start()
