"""A machine that lanes run on."""

import os

import attrs

from seqfuzz.fuzz.store.entry import Hardware
from seqfuzz.oracles.process.footprint import LANE_MEMORY, lane_memory
from seqfuzz.oracles.process.memory import memory
from seqfuzz.oracles.process.shortage import free_gpu_memory
from seqfuzz.oracles.stages.stage import Device
from seqfuzz.strategies.text import versions_words

# MiB for a lane with as many runtimes as it keeps at once. On a GPU, each has a context.
MEMORY_PER_LANE = 2048
GPU_MEMORY_PER_LANE = 4096


@attrs.frozen
class Machine:
    name: str  # The Dask worker's. The coordinator's own machine has none.
    hardware: Hardware
    gpus: dict[str, str | None]  # The routes that it can run, each with the name of its GPU.
    versions: dict[str, dict[str, str]]  # Those of each route's packages.
    left_out: dict[str, str]

    def kind_for(self, route: str) -> str | None:
        """Equal for machines on which the route should fail alike. None if it cannot run here."""
        if route not in self.gpus:
            return None
        hardware = self.hardware
        processor = f"{hardware.cpu or hardware.architecture} ({hardware.cpu_features})"
        parts = (processor, self.gpus[route], versions_words(self.versions[route]))
        return ", ".join(filter(None, parts))

    def can_confirm(self, route: str, kind: str) -> bool:
        """Outside a cluster there is no other machine to wait for."""
        return self.kind_for(route) == kind if self.name else route in self.gpus


def lanes_that_fit(device: Device, cores: int | None = None) -> int:
    each = MEMORY_PER_LANE * lane_memory([device]) // LANE_MEMORY
    limits = [cores or len(os.sched_getaffinity(0)), memory().total // each]
    if device is Device.GPU and (free := free_gpu_memory()) is not None:
        limits.append(free // GPU_MEMORY_PER_LANE)
    return max(1, min(limits))
