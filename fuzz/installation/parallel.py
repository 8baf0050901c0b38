"""Work on many entries at once. The runtimes run in processes of their own, so threads do."""

import collections
import math
import queue
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from seqfuzz.oracles.backends.routes import ROUTES
from seqfuzz.oracles.differential import Runner
from seqfuzz.oracles.process.pool import WorkerSettings

T = TypeVar("T")
R = TypeVar("R")

_DONE = object()


def map_by_route(
    items: Sequence[tuple[str, T]],
    work: Callable[[Runner, T], R],
    settings: WorkerSettings,
    workers: int,
) -> Iterator[R]:
    """Each item comes with its route's name. Results come as they are ready."""
    batches = collections.deque(_batches(items, workers))
    results: queue.SimpleQueue[object] = queue.SimpleQueue()
    stop = threading.Event()

    def lane() -> None:
        try:
            # Workers die with the thread that started them, so each thread has its own.
            with Runner(settings, stop.is_set) as runner:
                while batch := _take(batches):
                    for item in batch:
                        if stop.is_set():
                            return
                        results.put(work(runner, item))
        except Exception as error:
            results.put(error)
        finally:
            results.put(_DONE)

    threads = [threading.Thread(target=lane) for _ in range(min(workers, len(batches)))]
    for thread in threads:
        thread.start()
    try:
        for _ in threads:
            while (result := results.get()) is not _DONE:
                if isinstance(result, Exception):
                    raise result
                yield result  # type: ignore[misc]
    finally:
        stop.set()
        for thread in threads:
            thread.join()


def _take(batches: collections.deque[list[T]]) -> list[T]:
    try:
        return batches.popleft()
    except IndexError:
        return []


def _batches(items: Sequence[tuple[str, T]], workers: int) -> Iterator[list[T]]:
    """Route by route, so that few lanes import each runtime. The slowest start first."""
    positions = {name: position for position, name in enumerate(ROUTES)}
    by_route: dict[str, list[T]] = {}
    for route, item in sorted(items, key=lambda pair: -positions.get(pair[0], -1)):
        by_route.setdefault(route, []).append(item)
    size = math.ceil(len(items) / workers)
    for group in by_route.values():
        yield from (group[start : start + size] for start in range(0, len(group), size))
