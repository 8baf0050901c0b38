"""A lane's workers and zygotes, and which of them give way when memory is short."""

from collections.abc import Callable, Sequence
from typing import Self

from seqfuzz.oracles.process.footprint import footprint, lane_memory
from seqfuzz.oracles.process.memory import MIB, memory
from seqfuzz.oracles.process.meter import Meter
from seqfuzz.oracles.process.pool import Worker, WorkerSettings
from seqfuzz.oracles.process.zygote import Imports, Zygote
from seqfuzz.oracles.stages.target import Target


class Crew:
    """One worker for each target, started when it is first needed.

    To stay within a lane's memory and the machine's, it ends those that have been idle for longest.
    """

    def __init__(
        self, settings: WorkerSettings, out_of_time: Callable[[], bool] = lambda: False
    ) -> None:
        self.settings = settings
        self.out_of_time = out_of_time
        self.meter = Meter()
        self.keeps_imports = False  # Whether a zygote outlasts its workers, if memory is to spare.
        self._zygotes: dict[Imports, Zygote] = {}
        self._parked: dict[Imports, Zygote] = {}
        self._workers: dict[Target, Worker] = {}  # The one used last comes last.

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.keeps_imports = False
        self.keep_only(())

    def has_worker(self, target: Target) -> bool:
        return target in self._workers

    def worker(self, target: Target) -> Worker:
        worker = self._workers.pop(target, None)
        if worker is None or worker.zygote.is_lost:
            worker = self._start(target)
        self._workers[target] = worker
        return worker

    def keep_only(self, targets: Sequence[Target]) -> None:
        idle = [target for target in self._workers if target not in targets]
        for target in idle:
            self._workers.pop(target).discard_process()
        if idle or not targets:
            wanted = {self.settings.imports(target) for target in targets}
            self._parked |= {i: self._zygotes.pop(i) for i in self._zygotes.keys() - wanted}
        self._close_parked()

    def _close_parked(self, wanted: int = 0) -> None:
        """The latest first: routes take turns, so it is the last to be needed again."""
        while self._parked and not (self.keeps_imports and memory().spare > wanted):
            self._parked.popitem()[1].close()

    def _start(self, target: Target) -> Worker:
        imports = self.settings.imports(target)
        if imports in self._parked:
            self._zygotes[imports] = self._parked.pop(imports)
        if imports in self._zygotes and self._zygotes[imports].is_lost:
            lost = self._zygotes.pop(imports)
            self._workers = {t: w for t, w in self._workers.items() if w.zygote is not lost}
            lost.close()
        wanted = footprint([target.route]) // (2 if imports in self._zygotes else 1)
        self._close_parked(wanted)
        room = lane_memory(t.device for t in (*self._workers, target))
        while self._workers and wanted > min(room - self._resident(), memory().available):
            self.keep_only([*list(self._workers)[1:], target])
        if imports not in self._zygotes:
            self._zygotes[imports] = Zygote(imports, self.out_of_time)
        zygote = self._zygotes[imports]
        return Worker(target, zygote, self.settings, self.out_of_time, self.meter)

    def _resident(self) -> int:
        zygotes = sum(zygote.resident for zygote in self._zygotes.values())
        return (zygotes + sum(worker.resident for worker in self._workers.values())) // MIB
