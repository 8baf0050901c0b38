"""A corpus entry: one bug, its smallest case and the evidence."""

import functools
import platform
import re
from enum import StrEnum, auto
from pathlib import Path

import attrs

from seqfuzz.fuzz.signature import Signature, Symptom
from seqfuzz.oracles.stage import Device
from seqfuzz.oracles.verdict import Outcome, Verdict
from seqfuzz.strategies.case import Case
from seqfuzz.strategies.features import Features

# The processor features by which runtimes choose their kernels.
_KERNEL_FLAGS = (
    *("sse4_2", "avx", "avx2", "fma", "f16c", "avx_vnni", "avx512f", "avx512_vnni"),
    *("avx512_bf16", "avx512_fp16", "amx_tile", "asimd", "asimdhp", "sve", "bf16"),
)


class Status(StrEnum):
    NEW = auto()  # Nobody has read it yet.
    OPEN = auto()
    FIXED = auto()


@attrs.frozen
class Hardware:
    architecture: str
    cpu_features: str
    cpu: str = ""
    gpu: str | None = None


@functools.cache
def this_hardware(gpu: str | None) -> Hardware:
    cpuinfo = Path("/proc/cpuinfo")
    text = cpuinfo.read_text() if cpuinfo.exists() else ""
    flags = " ".join(flag for flag in _KERNEL_FLAGS if flag in text.split())
    name = re.search(r"model name\s*: (.+)", text)
    return Hardware(platform.machine(), flags, name[1] if name else "", gpu)


@attrs.frozen(eq=False, kw_only=True)
class Entry:
    """docs/corpus.md describes each field."""

    id: str
    title: str
    status: Status
    note: str = ""
    stage: str
    via: str = ""
    route: str
    device: Device
    gpu_only: bool = False
    flaky: bool = False
    also: frozenset[Verdict] = frozenset()
    uninitialised: bool = False
    shrunk: bool = True
    features: Features
    routes: dict[str, Verdict]
    versions: dict[str, str]
    hardware: Hardware
    failure: Outcome
    case: Case
    history: tuple[Case, ...] = ()

    @property
    def signature(self) -> Signature:
        return Signature(
            self.stage, Symptom.of(self.failure), self.features, self.gpu_only, self.via, self.also
        )

    def affects(self, versions: dict[str, str]) -> bool:
        """Whether these are the versions on which the bug was recorded."""
        shared = versions.keys() & self.versions.keys()
        return bool(shared) and all(versions[name] == self.versions[name] for name in shared)
