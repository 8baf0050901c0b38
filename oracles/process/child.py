"""Our end of one forked worker: its socket, and the file that it writes its results to."""

import os
import select
import socket
from collections.abc import Iterator
from multiprocessing.connection import Connection
from typing import Any

import psutil

from seqfuzz.oracles.process import worker
from seqfuzz.oracles.reference.interpreter import Tensors


class Replies:
    """In memory, so that a full disk loses none."""

    def __init__(self) -> None:
        self.descriptor = os.memfd_create("seqfuzz-replies")
        self._read = 0

    def clear(self) -> None:
        os.ftruncate(self.descriptor, 0)
        self._read = os.lseek(self.descriptor, 0, os.SEEK_SET)  # The worker shares this offset.

    def new(self) -> Iterator[tuple[dict[str, Any], Tensors]]:
        """Those that are complete, and were not read before."""
        unread = os.fstat(self.descriptor).st_size - self._read
        content, end = os.pread(self.descriptor, unread, self._read), 0
        while (start := end + worker.LENGTH_BYTES) <= len(content):
            length = int.from_bytes(content[end:start])
            if (end := start + length) > len(content):
                return
            self._read += worker.LENGTH_BYTES + length
            yield worker.unpack(content[start:end])


class Child:
    def __init__(self, pid: int, channel: socket.socket, replies: Replies) -> None:
        self.process, self.replies = psutil.Process(pid), replies
        self.channel = Connection(channel.detach())
        self.clocks = {"thread": 0.0, "whole": 0.0}  # Its CPU seconds after its last program.
        self._poller = select.poll()
        self._poller.register(self.channel, select.POLLIN)

    def has_ended(self, within: float) -> bool:
        """Whether its program has, in any way."""
        return bool(self._poller.poll(within * 1000))

    @property
    def resident(self) -> int:
        return resident(self.process)

    def close(self) -> None:
        self.channel.close()
        os.close(self.replies.descriptor)


def resident(process: psutil.Process) -> int:
    try:
        return int(process.memory_info().rss)
    except psutil.NoSuchProcess:
        return 0
