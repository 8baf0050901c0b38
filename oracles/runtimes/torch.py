"""PyTorch in eager mode: oneDNN or native kernels on the CPU, cuDNN on a GPU."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from seqfuzz.oracles.builder import Builder
from seqfuzz.oracles.kernels import AVX2, SSE41
from seqfuzz.oracles.reference import Tensors
from seqfuzz.oracles.runtimes import torch_devices
from seqfuzz.oracles.stage import Device, Runtime, Stage
from seqfuzz.strategies.features import F

if TYPE_CHECKING:
    import torch


class Session:
    def __init__(self, model: Any, device: str) -> None:
        self.model, self.device = model.to(device), device

    def infer(self, feeds: Tensors) -> Tensors:
        inputs = {name: torch.from_numpy(value).to(self.device) for name, value in feeds.items()}
        with torch.no_grad():
            results = self.model(**inputs)
        assert all(result.device.type == self.device for result in results.values())
        return {name: result.cpu().numpy() for name, result in results.items()}


def open_session(builder: Builder, device: Device) -> str:
    if device is Device.GPU:
        return 'use_full_precision()\nsession = Session(model, "cuda")'
    kernels = "torch.backends.mkldnn.enabled = False\n" if builder.has(F.NO_ONEDNN) else ""
    return kernels + 'session = Session(model, "cpu")'


RUNTIME = Runtime(
    Stage(
        "torch",
        modules=("torch",),
        sources=(__file__, torch_devices.__file__),
        switches=(F.NO_ONEDNN, F.THREADS),
        offers=(F.AUTOCAST,),
    ),
    open=open_session,
    kernels=(
        AVX2.also(ATEN_CPU_CAPABILITY="avx2", MKL_ENABLE_INSTRUCTIONS="AVX2"),
        SSE41.also(ATEN_CPU_CAPABILITY="default", MKL_ENABLE_INSTRUCTIONS="SSE4_2"),
    ),
    cleanup="import torch; torch.backends.mkldnn.enabled = True",
)
