"""What a user's model's script needs on any route."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Callable

from seqfuzz.oracles.reference.interpreter import Tensors

if TYPE_CHECKING:
    import hashlib

    import numpy as np


class Stream:
    """Each state is an input, which gets the value of its output from the call before."""

    def __init__(self, session: Any, fed_by: dict[str, str], states: Tensors) -> None:
        self.session, self.fed_by, self.states = session, fed_by, states

    def infer(self, feeds: Tensors) -> Tensors:
        results: Tensors = self.session.infer({**self.states, **feeds})
        self.states = {name: np.array(results[output]) for name, output in self.fed_by.items()}
        return results

    def reset(self, states: Tensors) -> None:
        self.session.reset_all()
        self.states = states

    def save(self) -> Any:
        return self.session.query(), self.states

    def restore(self, saved: Any) -> None:
        variables, self.states = saved
        for name, values in variables.items():
            self.session.set(name, values)


def copied(tensors: Tensors) -> Tensors:
    return {name: np.array(values) for name, values in tensors.items()}


def joined(head: Tensors, tail: Tensors, axes: dict[str, int]) -> Tensors:
    return {**tail, **{n: np.concatenate([head[n], tail[n]], axis) for n, axis in axes.items()}}


def digest_of(weights: list[Any]) -> str:
    digest = hashlib.sha256()
    for values in weights:
        digest.update(np.ascontiguousarray(values).tobytes())
    return digest.hexdigest()


def require_digest(found: str, recorded: str) -> None:
    if recorded and found != recorded:
        raise NotImplementedError("the factory gives other weights here. Have it load them.")


def weight_shaker(level: float) -> Callable[[Any], Any]:
    random = np.random.default_rng()

    def shake(values: Any) -> Any:
        # A bias also stands for the absolute error of the activation after it.
        error = abs(values) + (0.25 if values.ndim == 1 else 0)
        return (values + level * error * random.standard_normal(values.shape)).astype(values.dtype)

    return shake
