"""Other kernels of a runtime for the same processor, which its environment selects."""

from collections.abc import Mapping

import attrs


@attrs.frozen
class Kernels:
    name: str
    environment: Mapping[str, str] = attrs.field(hash=False)
    # The least that the processor must have. Without it, the settings would do nothing, or crash.
    cpu_flag: str = "sse4_1"
    versions: tuple[str, ...] = ()  # Requirements, where other releases ignore a setting.

    @property
    def presence(self) -> str:
        flags = 'open("/proc/cpuinfo").read().split()'
        return f'assert "{self.cpu_flag}" in {flags}, "this processor has no {self.cpu_flag}"'

    def also(self, **environment: str) -> "Kernels":
        return attrs.evolve(self, environment={**self.environment, **environment})


AVX2 = Kernels("AVX2", {"ONEDNN_MAX_CPU_ISA": "AVX2"}, "avx2")
SSE41 = Kernels("SSE41", {"ONEDNN_MAX_CPU_ISA": "SSE41"})
