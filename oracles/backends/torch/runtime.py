"""PyTorch in eager mode: oneDNN or native kernels on the CPU, cuDNN on a GPU."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from seqfuzz.oracles.backends import cuda
from seqfuzz.oracles.backends.torch import devices as torch_devices
from seqfuzz.oracles.reference.interpreter import Tensors
from seqfuzz.oracles.stages.builder import Builder, mapping
from seqfuzz.oracles.stages.kernels import AVX2, SSE41
from seqfuzz.oracles.stages.runtime import Runtime
from seqfuzz.oracles.stages.stage import Device, Stage
from seqfuzz.strategies.arrays import Array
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
        guard_device(results, self.device)
        return {name: result.cpu().numpy() for name, result in results.items()}


def guard_device(results: Any, device: str) -> None:
    assert all(result.device.type == device for result in results.values())


class Copying:
    """For a model that writes to its state, which would share its memory with the caller's."""

    def __init__(self, session: Any) -> None:
        self.session = session

    def infer(self, feeds: Tensors) -> Any:
        return self.session.infer({n: x if n == "x" else x.copy() for n, x in feeds.items()})


class Buffered:
    """For a model that keeps its state in buffers. A tracer's example has run on them."""

    def __init__(self, session: Any, initial: Tensors) -> None:
        self.session, self.initial = session, initial
        self.reset_all()

    def infer(self, feeds: Tensors) -> Any:
        return self.session.infer(feeds)

    def query(self) -> Tensors:
        return {
            name: getattr(self.session.model, name).cpu().numpy().copy() for name in self.initial
        }

    def set(self, name: str, value: Array) -> None:
        with torch.no_grad():
            getattr(self.session.model, name).copy_(torch.from_numpy(value))

    def reset(self, name: str) -> None:
        self.set(name, self.initial[name])

    def reset_all(self) -> None:
        for name in self.initial:
            self.reset(name)


def open_session(builder: Builder, device: Device) -> str:
    session = f'Session(model, "{"cuda" if device is Device.GPU else "cpu"}")'
    opening = f"session = Copying({session})" if builder.has(F.IN_PLACE) else f"session = {session}"
    if builder.has(F.IN_BUFFERS):
        initial = mapping(builder.named("{}_initial", builder.all_initial))
        opening = f"session = Buffered({session}, {initial})"
    if device is Device.GPU:
        return f"use_full_precision()\n{opening}"
    return "torch.backends.mkldnn.enabled = False\n" * builder.has(F.NO_ONEDNN) + opening


RUNTIME = Runtime(
    Stage(
        "torch",
        modules=("torch",),
        sources=(__file__, torch_devices.__file__, cuda.__file__),
        switches=(F.NO_ONEDNN, F.THREADS, F.IN_PLACE),
        offers=(F.AUTOCAST,),
    ),
    open=open_session,
    kernels=(
        AVX2.also(ATEN_CPU_CAPABILITY="avx2", MKL_ENABLE_INSTRUCTIONS="AVX2"),
        SSE41.also(ATEN_CPU_CAPABILITY="default", MKL_ENABLE_INSTRUCTIONS="SSE4_2"),
    ),
    cleanup="import torch; torch.backends.mkldnn.enabled = True",
)
