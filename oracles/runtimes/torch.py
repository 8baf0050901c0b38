"""PyTorch in eager mode: oneDNN or native kernels on the CPU, cuDNN on a GPU."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from seqfuzz.oracles.reference import Tensors
from seqfuzz.oracles.stage import Builder, Device, Runtime, Stage
from seqfuzz.strategies.features import F

if TYPE_CHECKING:
    import torch


def use_full_precision() -> None:
    # cuDNN's recurrent kernels use TF32 unless they are told otherwise.
    if hasattr(torch.backends, "fp32_precision"):
        torch.backends.fp32_precision = "ieee"
        torch.backends.cudnn.rnn.fp32_precision = "ieee"
    else:
        torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False


def find_gpu() -> str:
    if not torch.backends.cuda.is_built():
        raise RuntimeError("this build has no CUDA support")
    return str(torch.cuda.get_device_name())


class Session:
    def __init__(self, model: Any, device: str) -> None:
        self.model, self.device = model.to(device), device

    def infer(self, feeds: Tensors) -> Tensors:
        inputs = {name: torch.tensor(value, device=self.device) for name, value in feeds.items()}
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
    Stage("torch", modules=("torch",), switches=(F.NO_ONEDNN,)),
    source=__file__,
    open=open_session,
    cleanup="import torch; torch.backends.mkldnn.enabled = True",
)
