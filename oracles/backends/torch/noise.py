"""Noise where a runtime would round a torch model, or where compressing would change it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from seqfuzz.oracles.reference.interpreter import Tensors

if TYPE_CHECKING:
    import re

    import torch
    from torch.utils import _pytree as pytree
    from torch.utils._python_dispatch import TorchDispatchMode


def noisy(session: Any, level: float, weights: float, activations: bool) -> Any:
    """The session with noise on each result that is rounded, and on products with weights."""
    exact = session.infer

    def infer(feeds: Tensors) -> Any:
        with noise(level, weights, activations):
            return exact(feeds)

    session.infer = infer
    return session


def noise(level: float, weights: float, activations: bool) -> Any:
    summing = r"mm|conv|linear|matmul|rnn|lstm|gru|attention|norm|sum|mean|fft"
    curved = r"sigmoid|tanh|erf|gelu|silu|softplus|sin$|cos$|log(?!ical)"

    def rms(values: Any) -> Any:
        return values.float().square().mean(-1, keepdim=True).sqrt()

    def error(name: str, args: Any, y: Any) -> Any:
        size = rms(y) if re.search(summing, name) else 1
        spread = level * (y.abs() + size) * bool(re.search(f"{summing}|{curved}", name))
        if name in ("mm", "addmm") and (weights or activations):
            x, w = args[-2:]
            step = (x.max().clamp(min=0) - x.min().clamp(max=0)) / 255 * activations
            typical = rms(w[:, :: w.shape[1] // 64 + 1].flatten()) * len(w) ** 0.5
            return spread + typical * ((weights * rms(x)) ** 2 + step**2 / 12).sqrt()
        if name.endswith("convolution") and weights:
            # A filter that cancels its input, as an STFT's does a tone, does not cancel its error.
            x, squares = args[0], args[1].square()
            squares = squares.maximum(squares.flatten(1).mean(1).view(-1, *[1] * (x.dim() - 1)))
            terms = torch.convolution(x.square(), squares, None, *args[3:9]).clamp(min=0).sqrt()
            return spread + terms * weights + rms(y) * 0.02 * activations
        weighs = re.search("conv|rnn|lstm|gru|embedding", name)
        return spread + rms(y) * (weights + 0.02 * activations) * bool(weighs)

    class Noise(TorchDispatchMode):  # type: ignore[misc]
        def __torch_dispatch__(self, op: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
            name, results = op.overloadpacket.__name__, op(*args, **(kwargs or {}))
            rounds = re.search(f"{summing}|{curved}|embedding", name)
            for y in pytree.tree_leaves(results) if rounds else ():
                if isinstance(y, torch.Tensor) and y.is_floating_point() and y.numel():
                    spread = error(name, args, y).nan_to_num(0, 0, 0).reshape(y.shape)
                    y += spread * torch.randn_like(y)
            return results

    return Noise()
