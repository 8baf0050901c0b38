"""Which of a model's dynamic axes go together, and what sizes they take, found by trying."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence

import attrs

from seqfuzz.fuzz.check.interface.hints import Hints
from seqfuzz.fuzz.check.interface.naming import unnamed
from seqfuzz.fuzz.check.interface.questions import ask
from seqfuzz.fuzz.check.interface.ties import main_input, named_axes, readings
from seqfuzz.fuzz.errors import BadInput
from seqfuzz.oracles.reference.interpreter import Tensors
from seqfuzz.strategies.text import clipped, one_line, suggestion
from seqfuzz.strategies.user_model.case import sizes_with
from seqfuzz.strategies.user_model.interface import PAST, TOTAL, Axis, Dim, Interface, Role

Sizes = dict[str, int]
# Runs one stream of calls at these sizes. It returns their results, or why they were refused.
Attempt = Callable[[Interface, Sequence[Sizes]], Sequence[Tensors] | str]

MOST_ATTEMPTS = 200
LARGEST_BATCH, LARGEST_OTHER = 4, 32


def settle_axes(
    interface: Interface, hints: Hints, declared: Mapping[str, Sequence[int]], attempt: Attempt
) -> tuple[Interface, Sizes]:
    """Return the interface with its axes, and sizes that the model is known to take."""
    wanted = _wanted_sizes(interface, hints)
    search = _Search(wanted, _sizes_in_data(interface, hints), declared, attempt)
    interface, sizes = search.first_that_runs(interface)
    for name in wanted.keys() - interface.axes.keys():
        raise BadInput(one_line(f"--axis: {name} grows from call to call, so it takes no sizes"))
    axes = {name: search.extent(interface, sizes, name) for name in sizes}
    interface = attrs.evolve(interface, axes=axes)
    if interface.holds_state:
        interface = search.with_held_axes(interface, sizes)
    return search.with_output_axes(search.with_chunks(interface, sizes), sizes), sizes


def _wanted_sizes(interface: Interface, hints: Hints) -> dict[str, tuple[int, int]]:
    """An axis also goes by its input's name and its position."""
    names = {dim: dim for port in interface.inputs for dim in named_axes(port)}
    for port in interface.inputs:
        names |= {unnamed(port.name, i): d for i, d in enumerate(port.shape) if isinstance(d, str)}
    for name in hints.axis.keys() - names.keys():
        hint = suggestion(name, names) if names else "It has none. --shape can declare some."
        raise BadInput(one_line(f"--axis: the model has no dynamic axis {name!r}. {hint}"))
    return {names[name]: sizes for name, sizes in hints.axis.items()}


def _sizes_in_data(interface: Interface, hints: Hints) -> Sizes:
    given = ((port, hints.data[port.name]) for port in interface.drawn if port.name in hints.data)
    pairs = (zip(port.shape[::-1], values.shape[::-1], strict=False) for port, values in given)
    return {dim: size for pair in pairs for dim, size in pair if isinstance(dim, str) and size}


@attrs.define
class _Search:
    wanted: Mapping[str, tuple[int, int]]
    in_data: Sizes
    declared: Mapping[str, Sequence[int]]  # The ranges that the model's file gives.
    attempt: Attempt

    def first_that_runs(self, interface: Interface) -> tuple[Interface, Sizes]:
        possible = itertools.islice(readings(interface, self.wanted), MOST_ATTEMPTS)
        # Every reading gets its likeliest sizes, before any gets its second likeliest.
        rounds = itertools.zip_longest(*([(r, s) for s in self._plans(r)] for r in possible))
        refusals = []
        for reading, sizes in itertools.islice(
            filter(None, itertools.chain(*rounds)), MOST_ATTEMPTS
        ):
            if not (refusal := self._refusal(reading, self.stream(reading, sizes))):
                return reading, sizes
            refusals.append((sizes, refusal))
        sizes, refusal = refusals[0]
        at = f" At {', '.join(f'{name} = {n}' for name, n in sizes.items())}" if sizes else " It"
        flags = [f"--axis {name}=SIZE" for name in named_axes(main_input(interface))]
        raise ask(
            f"The model refuses each input that was tried.{at}{' it' * bool(sizes)} said: "
            f"{clipped(one_line(refusal), 400)} It may need a certain size, range or state.",
            *flags,
            "--range INPUT=LOW..HIGH, --constant, --shape, --state or --inputs FILE.npz",
        )

    def stream(self, interface: Interface, sizes: Sizes) -> list[Sizes]:
        """Two calls, as a serving loop would make them."""
        time = interface.time if interface.decodes else ""
        least = (self.wanted.get(time) or self.declared.get(time) or (1,))[0]
        return [sizes, sizes | {time: least} if time else sizes]

    def _plans(self, interface: Interface) -> list[Sizes]:
        """Sizes that differ from each other tell the most, so they come first."""
        options = []
        for index, name in enumerate(interface.axes):
            likely = [self.in_data[name]] if self.in_data.get(name, 1) > 1 else []
            low, high = self.wanted.get(name) or self.declared.get(name) or (1, 2**31)
            sizes = (min(high, max(low, size)) for size in (*likely, 2 + index, 1, 64))
            options.append(list(enumerate(dict.fromkeys(sizes))))
        plans = itertools.islice(itertools.product(*options), MOST_ATTEMPTS)
        ranked = sorted(plans, key=lambda plan: sum(rank for rank, _ in plan))
        return [{n: size for n, (_, size) in zip(interface.axes, p, strict=True)} for p in ranked]

    def _refusal(self, interface: Interface, calls: Sequence[Sizes]) -> str:
        """A model may broadcast what does not fit, so its states have to keep their shapes too."""
        results = self.attempt(interface, calls)
        if isinstance(results, str):
            return results
        for port in interface.having(Role.STATE):
            values = [seen[port.fed_by] for seen in results]
            found = (values[-1] if values[-1].size else values[0]).shape
            sizes = sizes_with(interface, calls[-1])
            wanted = zip(port.shape or (1,), port.shape_at(sizes) or (1,), found, strict=False)
            fits = all(got > 0 if dim == PAST else got == size for dim, size, got in wanted)
            if not fits or len(found) != max(1, len(port.shape)):
                return f"{port.fed_by} has the shape {list(found)}, which does not fit {port.name}."
        return ""

    def extent(self, interface: Interface, sizes: Sizes, name: str) -> Axis:
        def takes(size: int) -> bool:
            return size == sizes[name] or not self._refusal(
                interface, self.stream(interface, sizes | {name: size})
            )

        steady = interface.axes[name].steady
        if name in self.wanted:
            return Axis(*self.wanted[name], steady)
        least, most = self.declared.get(name, (1, 2**31))
        largest = max(LARGEST_BATCH if name == interface.batch else LARGEST_OTHER, sizes[name])
        low = next(filter(takes, (least, max(least, sizes[name] // 2), sizes[name])))
        high = next(filter(takes, (min(most, largest), min(most, 2 * sizes[name]), sizes[name])))
        return Axis(low, max(high, sizes[name]), steady)

    def with_held_axes(self, interface: Interface, sizes: Sizes) -> Interface:
        """Held state shows its axes only by refusing that they change."""
        axes = dict(interface.axes)
        for name, other in self._other_sizes(interface, sizes):
            first, later = self.stream(interface, sizes)
            changing = [first, later | {name: other}, later]
            steady = name == interface.batch or axes[name].steady
            if not (steady or (interface.decodes and name == interface.time)):
                steady = bool(self._refusal(interface, changing))
            axes[name] = attrs.evolve(axes[name], steady=steady)
        own = named_axes(main_input(interface))
        steady_ones, free = ([n for n in own if axes[n].steady is kind] for kind in (True, False))
        batch = interface.batch or (steady_ones[0] if len(steady_ones) == 1 else "")
        time = free[0] if len(free) == 1 else ""
        return attrs.evolve(
            interface,
            axes=axes,
            batch=batch,
            time=interface.time if interface.time in free else time,
        )

    def with_chunks(self, interface: Interface, sizes: Sizes) -> Interface:
        time, batch = interface.time, interface.batch
        if not (interface.decodes and time and interface.axes[time].high > 1):
            return interface
        several = sizes | {time: max(2, sizes[time])}
        ways = ((None, several), (1, several | {batch: 1} if batch else several))
        taken = (rows for rows, call in ways if not self._refusal(interface, [call, call]))
        return attrs.evolve(interface, chunked_rows=next(taken, 0))

    def with_output_axes(self, interface: Interface, sizes: Sizes) -> Interface:
        """A stream's second call tells a cache, which is longer than the call."""
        calls = self.stream(interface, sizes)
        before = self.attempt(interface, calls)
        assert not isinstance(before, str)
        shapes = {name: list[Dim](values.shape) for name, values in before[0].items()}
        for name, other in self._other_sizes(interface, sizes):
            after = self.attempt(interface, [sizes | {name: other}])
            for output, values in () if isinstance(after, str) else after[0].items():
                pairs = zip(before[0][output].shape, values.shape, strict=False)
                for index, pair in enumerate(pairs):
                    if pair[0] != pair[1]:
                        shapes[output][index] = name if pair == (sizes[name], other) else "?"
        later = sizes_with(interface, calls[1], past=sizes_with(interface, sizes)[TOTAL])
        for output, values in before[1].items():
            for index, (dim, size) in enumerate(zip(shapes[output], values.shape, strict=False)):
                if values.size and later.get(str(dim), dim) != size:
                    shapes[output][index] = TOTAL if size == later[TOTAL] else "?"
        once = {
            name for name, values in before[1].items() if before[0][name].size > values.size == 0
        }
        outputs = (
            attrs.evolve(
                port, shape=tuple(shapes[port.name]), dtype=before[0][port.name].dtype.name
            )
            for port in interface.outputs
        )
        inputs = (attrs.evolve(p, steady=True) if p.fed_by in once else p for p in interface.inputs)
        return attrs.evolve(interface, inputs=tuple(inputs), outputs=tuple(outputs))

    @staticmethod
    def _other_sizes(interface: Interface, sizes: Sizes) -> Iterator[tuple[str, int]]:
        for name, axis in interface.axes.items():
            if axis.low < axis.high:
                yield name, sizes[name] + 1 if sizes[name] < axis.high else axis.low
