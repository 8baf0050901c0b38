"""What a script needs on any route: state for models that have none, and refused calls."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Callable

from seqfuzz.oracles.reference.interpreter import Tensors
from seqfuzz.strategies.arrays import Array

if TYPE_CHECKING:
    import numpy as np


def attempt(call: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return call(*arguments) or {"accepted": np.array(True)}
    except Exception:
        return {}


class Carried:
    """Each state is an input, and its next value an output."""

    def __init__(self, session: Any, initial: Tensors, outputs: list[str]) -> None:
        self.session, self.initial, self.outputs = session, initial, outputs
        self.state = dict(initial)

    def infer(self, feeds: Tensors) -> Tensors:
        results = self.session.infer({**self.state, **feeds})
        self.state = {name: results[name + "_out"] for name in self.state}
        return {name: results[name] for name in self.outputs}

    def query(self) -> Tensors:
        return dict(self.state)

    def set(self, name: str, value: Array) -> None:
        self.state = {**self.state, name: value}

    def reset(self, name: str) -> None:
        self.state = {**self.state, name: self.initial[name]}

    def reset_all(self) -> None:
        self.state = dict(self.initial)


class Masked:
    """For a model that holds its caches: which of their positions are padding, as an input."""

    def __init__(self, session: Any, initial: Tensors) -> None:
        self.session, self.initial = session, initial
        self.tokens = dict(initial)

    def infer(self, feeds: Tensors) -> Any:
        new = feeds["attention_mask"][:, None]
        for name, past in self.tokens.items():
            rows = feeds.get("beams", np.arange(len(new))) % len(past)
            self.tokens[name] = np.concatenate([past[rows], new], 2)
        return self.session.infer({**feeds, **self.tokens})

    def query(self) -> Tensors:
        return {**self.session.query(), **self.tokens}

    def set(self, name: str, value: Array) -> None:
        if name in self.tokens:
            self.tokens[name] = value
        else:
            self.session.set(name, value)

    def reset(self, name: str) -> None:
        if name in self.tokens:
            self.tokens[name] = self.initial[name]
        else:
            self.session.reset(name)

    def reset_all(self) -> None:
        self.tokens = dict(self.initial)
        self.session.reset_all()
