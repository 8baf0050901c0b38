"""The operations that the reference is written in: exact, or with noise where a runtime rounds.

Every value has a leading axis of runs, so that all noisy runs go through numpy at once. With u as
the type's relative rounding error, the noise is a standard normal number times:

- for a product p = W v + b of length n: u (|W| |v| + |b| + 0.5 sqrt(n) |p|);
- for a convolution, also u times half the call's largest input times the taps' norm, since FFT and
  Winograd kernels spread their rounding past an output's own window;
- for an activation's result s: u |s| + 2^-23, for fast approximations; plus u times its largest
  parameter, or u for softplus, since exp(x) - 1 and the like cancel; and for a sigmoid 1 / the
  type's largest value, below which 1 / (1 + exp(-x)) is 0;
- for softplus of a negative x, and a gate that is taken through it, also a float32 rounding of x;
- for a sum, or a blend such as the GRU's: u times the sum of both sides' magnitudes;
- in attention, also u times each query and key, for scaling them first, and u p (2 + max - score)
  on each weight p of the softmax;
- in a norm, also 2 u times the mean square on the variance, which runtimes compute in one pass.

A third of its variance is fresh, a third repeats at each time step, and a third is also shared by a
gate's units, because constant inputs make real rounding errors line up.

The runs that confirm an excess add n/16 |W| |v| to each product, and take n/8 for sqrt(n) where
that is more, since equal terms that are added to a large bias all round one way. In them, a value
that lies just past a clip or a corner keeps the part of its noise that could bring it back.
"""

import functools
import math
import random
from collections.abc import Callable, Hashable, Sequence

import numpy as np

from seqfuzz.oracles.reference.precision import Precision
from seqfuzz.strategies.arrays import Array, Shape
from seqfuzz.strategies.blocks.activations import Activation, Function

# Weights [gate, hidden, n] and the vector [run, batch, n] that they multiply.
Product = tuple[Array, Array]
EVERY_GATE = slice(None)

ROUNDING = 12**-0.5  # The standard deviation of the error in rounding to an integer.
LARGEST_CUT = 2**16
SMALLEST_CACHE_STEP = 1e-4  # What OpenVINO takes where all values are equal.
SHARED_BY_POSITIONS = 0.3  # Times the cache's factor, this covers the largest rounding error.
SMALLEST_STEP = 2.0**-14  # torch keeps a scale large enough to be a normal float16.


_FUNCTIONS: dict[Function, Callable[..., Array]] = {
    Function.TANH: np.tanh,
    Function.SIGMOID: lambda x: 1 / (1 + np.exp(-x)),
    Function.RELU: lambda x: np.maximum(x, 0),
    Function.LINEAR: lambda x: x,
    Function.SOFTSIGN: lambda x: x / (1 + np.abs(x)),
    Function.SOFTPLUS: lambda x: np.logaddexp(0, x),
    Function.ELU: lambda x, alpha: np.where(x >= 0, x, alpha * np.expm1(np.minimum(x, 0))),
    Function.LEAKY_RELU: lambda x, alpha: np.where(x >= 0, x, alpha * x),
    Function.THRESHOLDED_RELU: lambda x, alpha: np.where(x >= alpha, x, 0),
    Function.HARD_SIGMOID: lambda x, alpha, beta: np.minimum(np.maximum(alpha * x + beta, 0), 1),
    Function.AFFINE: lambda x, alpha, beta: alpha * x + beta,
    Function.SCALED_TANH: lambda x, alpha, beta: alpha * np.tanh(beta * x),
}


class _Affine:
    """A site's weights and biases, laid out once for all of its time steps."""

    def __init__(self, weights: Sequence[Array], biases: Array | None, gates: slice) -> None:
        self._shape = weights[0][gates].shape[:2]
        rows = math.prod(self._shape)
        self._matrices = [each[gates].reshape(rows, each.shape[2]).T for each in weights]
        self.bias = None if biases is None else biases[:, gates].sum(axis=0)

    def product(self, vectors: Sequence[Array]) -> Array:
        flat: Array = vectors[0] @ self._matrices[0]
        for vector, matrix in zip(vectors[1:], self._matrices[1:], strict=True):
            flat = flat + vector @ matrix
        return flat.reshape(flat.shape[:-1] + self._shape)


@functools.cache
def _normals() -> Array:
    """Noise is cut from these at random places, since drawing it would take most of the time."""
    return np.asarray(np.random.default_rng(0).standard_normal(2 * LARGEST_CUT) / 3**0.5)


class Exact:
    """Plain float64. A `site` names one place in the model, the same at every time step."""

    runs = 1

    def __init__(self) -> None:
        self._affines: dict[Hashable, _Affine] = {}

    def dot(
        self,
        site: Hashable,
        products: Sequence[Product],
        biases: Array | None,
        gates: slice = EVERY_GATE,
    ) -> Array:
        """Sum the products and the biases [any, gate, hidden] into [run, batch, gate, hidden].

        Where only some `gates` are wanted, the others still count: a quantiser gives all one scale.
        """
        if (affine := self._affines.get(site)) is None:
            weights = [weights for weights, _ in products]
            affine = self._affines[site] = _Affine(weights, biases, gates)
        total = affine.product([vector for _, vector in products])
        return total if affine.bias is None else total + affine.bias

    def matmul(self, site: Hashable, a: Array, b: Array) -> Array:
        return np.asarray(a @ b)

    def weigh(self, site: Hashable, weights: Array, values: Array) -> Array:
        """Sum the products over the last axis."""
        return np.asarray((weights * values).sum(axis=-1))

    def rounded(self, site: Hashable, value: Array, magnitude: Array) -> Array:
        """`value`, which a runtime works out from terms as large as `magnitude`."""
        return value

    def activate(self, site: Hashable, activation: Activation, x: Array) -> Array:
        return _FUNCTIONS[activation.function](x, *activation.effective_parameters)

    def bounded(self, x: Array, low: float, high: float) -> Array:
        return np.asarray(np.minimum(np.maximum(x, low), high))

    def add(self, site: Hashable, a: Array, b: Array) -> Array:
        return np.asarray(a + b)

    def multiply(self, a: Array, b: Array) -> Array:
        return np.asarray(a * b)

    def blend(self, site: Hashable, share: Array, kept: Array, other: Array) -> Array:
        """`share` of `kept`, and the rest of `other`."""
        return np.asarray(share * kept + (1 - share) * other)

    def to_integer(self, site: Hashable, value: Array, error: float) -> Array:
        """Round. A runtime may be off by `error` times as much as rounding is."""
        return np.asarray(np.rint(value))

    def cached(self, site: Hashable, heads: Array, by_channel: bool) -> Array:
        """Keys or values [run, position, batch, group, size], as a cache gives them back."""
        return heads

    def softplus_terms(self, x: Array) -> Array | float:
        """The size of the terms whose difference a kernel takes for softplus(x)."""
        return 0.0

    def expect(self, sequence: Array) -> None:
        """Announce a layer's whole input, which a runtime may quantise with a single scale."""

    def avoid(self, where: Array) -> None:
        """Give up on judging, if any element is where correct runtimes part ways."""


class Noisy(Exact):
    """Adds noise of the size of each operation's rounding error, and notes the largest value."""

    def __init__(self, precision: Precision, runs: int, seed: int, harsh: bool) -> None:
        super().__init__()
        self._magnitudes: dict[Hashable, _Affine] = {}
        self.runs = runs
        self.peak = 0.0
        self.precision = precision
        self._harsh = harsh
        self._random = random.Random(seed)
        self._ranges: dict[int, float] = {}
        self._frozen: dict[Hashable, Array] = {}
        self._largest: dict[Hashable, Hashable] = {}  # By site, the key of its large noise.

    def dot(
        self,
        site: Hashable,
        products: Sequence[Product],
        biases: Array | None,
        gates: slice = EVERY_GATE,
    ) -> Array:
        total = super().dot(site, products, biases, gates)
        if (sizes := self._magnitudes.get(site)) is None:
            weights = [abs(weights) for weights, _ in products]
            sizes = self._magnitudes[site] = _Affine(
                weights, None if biases is None else abs(biases), gates
            )
        magnitude = sizes.product([abs(vector) for _, vector in products])
        n = sum(vector.shape[-1] for _, vector in products)
        if self._harsh:  # Errors that all lean one way, as in a sum of equal terms.
            magnitude = magnitude * (1 + n / 16)
        if sizes.bias is not None:
            magnitude = magnitude + sizes.bias
        summation = self._summation(total, n)
        if self.precision.quantises:
            spread = sum(self._quantisation_error(*product, gates) for product in products)
            total = total + spread * self._noise((site, "int8"), (self.runs, *total.shape[1:]))
        return self._round(site, total, magnitude + summation)

    def matmul(self, site: Hashable, a: Array, b: Array) -> Array:
        return self._sum(site, a @ b, abs(a) @ abs(b), a.shape[-1])

    def weigh(self, site: Hashable, weights: Array, values: Array) -> Array:
        terms = weights * values
        return self._sum(site, terms.sum(axis=-1), abs(terms).sum(axis=-1), terms.shape[-1])

    def rounded(self, site: Hashable, value: Array, magnitude: Array) -> Array:
        return self._round(site, value, magnitude)

    def _sum(self, site: Hashable, total: Array, magnitude: Array, n: int) -> Array:
        leaning = 1 + n / 16 if self._harsh else 1
        return self._round(site, total, magnitude * leaning + self._summation(total, n))

    def _summation(self, total: Array, n: int) -> Array:
        """A sum that starts at its bias rounds n times at that size, and equal terms all alike."""
        roundings = max(n**0.5, n / 8 if self._harsh else 0)
        return np.asarray(self.precision.summation * roundings * abs(total))

    def activate(self, site: Hashable, activation: Activation, x: Array) -> Array:
        if activation.function is Function.THRESHOLDED_RELU:
            result = self._threshold(x, *activation.effective_parameters)
        elif activation.function is Function.RELU:
            result = self.bounded(x, 0, np.inf)
        elif activation.function is Function.HARD_SIGMOID:
            alpha, beta = activation.effective_parameters
            result = self.bounded(alpha * x + beta, 0, 1)
        else:
            result = super().activate(site, activation, x)
        # A small result may be the difference of larger terms, each rounded in the model's type:
        # alpha * (exp(x) - 1), alpha * x + beta, log(1 + exp(x)).
        terms = (
            (1,) if activation.function is Function.SOFTPLUS else activation.effective_parameters
        )
        magnitude = abs(result) + max(map(abs, terms)) if terms else abs(result)
        if activation.function is Function.SOFTPLUS:
            magnitude = magnitude + self.softplus_terms(x)
        absolute = self.precision.activation
        if activation.function is Function.SIGMOID:  # 1 / (1 + exp(-x)) is 0 once exp overflows.
            absolute += 1 / self.precision.largest
        return self._round(site, result, magnitude, absolute)

    def softplus_terms(self, x: Array) -> Array:
        """With x = n log 2 + r, it is n log 2 + log(2^-n + exp(r)), in float32 or better."""
        single = np.finfo(np.float32)
        share = min(1, float(single.epsneg) / self.precision.unit)
        return np.asarray(share * np.clip(-x, 0, np.log(float(single.max))))

    def bounded(self, x: Array, low: float, high: float) -> Array:
        """Just past a bound few runs come back inside, but a runtime within its budget can.

        So the runs are spread by as much as makes the budget reach to where that one would be.
        """
        result = super().bounded(x, low, high)
        if not self._harsh:
            return result
        centre = x.mean(axis=0)
        beyond = np.maximum(centre - high, low - centre)
        spread = np.maximum(x.std(axis=0) - beyond / self.precision.factor, 0)
        return np.asarray(result + np.where(beyond > 0, spread, 0) * self._sides(x))

    def add(self, site: Hashable, a: Array, b: Array) -> Array:
        return self._round(site, a + b, abs(a) + abs(b))

    def multiply(self, a: Array, b: Array) -> Array:
        """Whatever takes the product allows for its rounding, but not for its overflow."""
        product = super().multiply(a, b)
        self._note(abs(product))
        return product

    def blend(self, site: Hashable, share: Array, kept: Array, other: Array) -> Array:
        # Runtimes also write other + share * (kept - other), which rounds both in full.
        magnitude = (abs(kept) + abs(other)) * np.maximum(1, abs(share))
        return self._round(site, super().blend(site, share, kept, other), magnitude)

    def to_integer(self, site: Hashable, value: Array, error: float) -> Array:
        noise = self._noise(site, (self.runs, *value.shape[1:]))
        return np.asarray(value + error * ROUNDING * noise)

    def cached(self, site: Hashable, heads: Array, by_channel: bool) -> Array:
        if (stored := self.precision.cache) is None or not heads.size:
            return heads
        error = stored.unit * abs(heads) + stored.step / 2
        if stored.bits:
            size = heads.shape[-1]
            group = stored.group if stored.group and size % stored.group == 0 else size
            reach = np.ptp(heads.reshape(*heads.shape[:-1], -1, group), axis=-1).repeat(group, -1)
            if by_channel:
                reach = np.maximum(reach, np.ptp(heads, axis=1, keepdims=True))
            error = np.maximum(reach / (2**stored.bits - 1), SMALLEST_CACHE_STEP) / 2
        own = self._noise(site, (self.runs, *heads.shape[1:]))
        # Equal values round alike, so averaging over many positions need not cancel their errors.
        shared = self._noise((site, "all positions"), (self.runs, 1, *heads.shape[2:]))
        return np.asarray(heads + error * (own + SHARED_BY_POSITIONS * shared))

    def expect(self, sequence: Array) -> None:
        self._ranges[sequence.shape[-1]] = np.ptp(np.append(sequence, 0))

    def avoid(self, where: Array) -> None:
        self.peak = np.nan if where.any() else self.peak

    def _quantisation_error(self, weights: Array, vector: Array, gates: slice) -> Array:
        """Each side has one scale, from its largest value. The vector's range includes zero."""
        weight_step = abs(weights).max(initial=0) / 63
        reach = max(np.ptp(np.append(vector, 0)), self._ranges.get(vector.shape[-1], 0))
        vector_step = max(reach / 127, SMALLEST_STEP)
        squares = weight_step**2 * (vector**2).sum(axis=-1)[..., None, None]
        squares = squares + vector_step**2 * (weights[gates] ** 2).sum(axis=-1)
        leaning = 1 + vector.shape[-1] / 16 if self._harsh else 1
        return np.asarray(ROUNDING * np.sqrt(squares * leaning))

    def _threshold(self, x: Array, alpha: float) -> Array:
        """Send half of the runs each way wherever rounding could cross the jump."""
        precision = self.precision
        margin = precision.factor * (x.std(axis=0) + precision.unit * abs(alpha))
        return np.where(x >= alpha + self._sides(x) * margin, x, 0)

    def _sides(self, x: Array) -> Array:
        return np.resize([1, -1], self.runs).reshape(-1, *[1] * (x.ndim - 1))

    def _round(self, site: Hashable, value: Array, magnitude: Array, absolute: float = 0) -> Array:
        self._note(magnitude)
        size = self.precision.unit * magnitude
        size += absolute + self.precision.tiny
        noisy = self._noise(site, (self.runs, *value.shape[1:]))
        noisy *= size
        noisy += value
        return noisy

    def _note(self, magnitude: Array) -> None:
        peak = float(np.maximum.reduce(magnitude, None, initial=0))
        if peak > self.peak or math.isnan(peak):
            self.peak = peak

    def _noise(self, site: Hashable, shape: Shape) -> Array:
        """Unit noise, of which a part repeats at each step and a part is shared by all units.

        Constant inputs, which shrinking produces, make real rounding errors line up like this.
        """
        if (frozen := self._frozen.get((site, shape))) is None:
            frozen = self._third(shape) + self._third((*shape[:-1], 1))
            if frozen.size > LARGEST_CUT:  # A growing cache has another shape at each step.
                self._frozen.pop(self._largest.get(site), None)
                self._largest[site] = site, shape
            self._frozen[site, shape] = frozen
        return np.asarray(self._third(shape) + frozen)

    def _third(self, shape: Shape) -> Array:
        """Normal noise with a variance of one third."""
        if (size := math.prod(shape)) > LARGEST_CUT:
            pieces = [self._third((LARGEST_CUT,)) for _ in range(size // LARGEST_CUT + 1)]
            return np.concatenate(pieces)[:size].reshape(shape)
        start = int(self._random.random() * (2 * LARGEST_CUT - size))
        return _normals()[start : start + size].reshape(shape)
