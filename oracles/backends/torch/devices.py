"""torch's GPU, for every runtime that runs on torch."""

from __future__ import annotations

from typing import TYPE_CHECKING

from seqfuzz.oracles.backends.cuda import cuda_words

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
    return f"{torch.cuda.get_device_name()}, {cuda_words()}"
