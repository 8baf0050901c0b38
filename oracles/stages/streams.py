"""What a user's model's script needs on any route."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Callable

from seqfuzz.oracles.reference.interpreter import Tensors

if TYPE_CHECKING:
    import hashlib
    import os
    import shutil
    import tempfile

    import numpy as np


class Stream:
    """Each state is an input, which gets the value of its output from the call before."""

    def __init__(self, session: Any, fed_by: dict[str, str], states: Tensors) -> None:
        self.session, self.fed_by, self.states = session, fed_by, states

    def infer(self, feeds: Tensors) -> Tensors:
        results: Tensors = self.session.infer({**self.states, **feeds})
        # A cache that is written once comes back empty from then on.
        given = {name: results[output] for name, output in self.fed_by.items()}
        self.states = {n: np.array(v) if v.size else self.states[n] for n, v in given.items()}
        return results

    def infer_outputs(self, feeds: Tensors) -> Tensors:
        return {n: v for n, v in self.infer(feeds).items() if n not in self.fed_by.values()}

    def reorder(self, rows: list[int], axes: dict[str, int]) -> None:
        self.states = {name: v.take(rows, axes[name]) for name, v in self.states.items()}

    def trim(self, count: int, axes: dict[str, int]) -> None:
        held = self.session.query() if axes.keys() - self.states.keys() else {}
        for name, values in {**held, **self.states}.items():
            if name in axes:
                kept = values.take(range(values.shape[axes[name]] - count), axes[name])
                if name in held:
                    self.session.set(name, kept)
                else:
                    self.states = {**self.states, name: kept}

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
    return {n: np.concatenate([head[n], v], axes[n]) if n in axes else v for n, v in tail.items()}


def rows_of(tensors: Tensors, rows: list[int], axes: dict[str, int]) -> Tensors:
    return {n: values.take(rows, axes[n]) if n in axes else values for n, values in tensors.items()}


def without_links(path: str, data: list[str]) -> str:
    """A copy of the model, since runtimes refuse external data that a link leads to."""
    folder = tempfile.mkdtemp()
    for name in (os.path.basename(path), *data):
        os.makedirs(os.path.dirname(os.path.join(folder, name)), exist_ok=True)
        shutil.copyfile(os.path.join(os.path.dirname(path), name), os.path.join(folder, name))
    return os.path.join(folder, os.path.basename(path))


def sample_of(stored: Any) -> list[int]:
    """Bytes from all over a tensor of weights."""
    content = stored.reshape(-1).view(np.uint8)
    return list(content[:: content.size // 1021 | 1][:1024].tolist())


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
