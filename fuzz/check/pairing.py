"""Load an artifact and its source, and bring the two to one script."""

import attrs
import numpy as np

from seqfuzz.fuzz.check.interface.hints import NO_STATE, Hints
from seqfuzz.fuzz.check.interface.matching import (
    lent_hints,
    match_by_value,
    match_inputs,
    pinned_axes,
    plain_name,
    require_known,
    require_matched,
)
from seqfuzz.fuzz.check.interface.naming import check_names
from seqfuzz.fuzz.check.interface.questions import ask
from seqfuzz.fuzz.check.interface.states import CONTEXT
from seqfuzz.fuzz.check.interface.understand import example_of
from seqfuzz.fuzz.check.models import DescribedModel, Loaded, Loader
from seqfuzz.fuzz.errors import BadInput
from seqfuzz.oracles.reference.interpreter import Tensors
from seqfuzz.oracles.user_model.hosts import Host
from seqfuzz.oracles.user_model.passes import write_passes, write_states
from seqfuzz.strategies.text import clipped, one_line
from seqfuzz.strategies.user_model.case import UserCase, plain_call
from seqfuzz.strategies.user_model.drawing import drawn_call
from seqfuzz.strategies.user_model.feeds import all_feeds, for_the_source, initial_states
from seqfuzz.strategies.user_model.interface import (
    Axis,
    Counterpart,
    Format,
    Interface,
    Port,
    Role,
    Source,
)

# These say what they take only if the user, or the other model, gives them an example.
_NEED_AN_EXAMPLE = (Format.TORCHSCRIPT, Format.TORCH_FACTORY)


def load_both(loader: Loader, source: Source) -> tuple[Loaded, Loaded, Counterpart]:
    """The artifact and the source, each with the interface that the two have in common."""
    hints, artifact = loader.request.hints, loader.request.source
    loader.begin_importing(artifact)
    loader.begin_importing(source)
    swapped = artifact.format is Format.TORCHSCRIPT and source.format is not Format.TORCHSCRIPT
    first, second = (source, artifact) if swapped else (artifact, source)
    ahead, behind = loader.describe(first, example_of(hints)), None
    if second.format not in _NEED_AN_EXAMPLE:
        behind = loader.describe(_with_part(second, ahead), example_of(hints))
        ahead = _pinned(ahead, behind)
    lead = loader.load(ahead, hints.about(ahead.names), is_source=swapped)
    behind = behind or loader.describe(second, _example(lead, second, hints))
    ours, theirs = (behind, ahead) if swapped else (ahead, behind)
    require_known(hints.match, ours.names, theirs.names)
    check_names(
        [*ahead.inputs, *behind.inputs], [*ahead.facts["outputs"], *behind.facts["outputs"]], hints
    )
    told = {a: b for a, b in hints.match.items() if a in (port["name"] for port in ours.inputs)}
    pairs = match_inputs(
        lead.understood.interface, behind.inputs, _inverse(told) if swapped else told
    )
    lent = lent_hints(lead.understood.interface, behind.inputs, pairs, hints)
    axes = lead.understood.interface.axes
    shared = {dim for shape in lent.shape.values() for dim in shape}
    # What the user has pinned holds for both. Otherwise the source says which sizes must work.
    narrow = {n for n, axis in axes.items() if axis.low > 1 or swapped} | _pinned_by_user(
        lead, hints
    )
    spans = {name: (axes[name].low, axes[name].high) for name in narrow & shared}
    follower = loader.load(behind, attrs.evolve(lent, axis=spans), is_source=not swapped)
    own, other = (follower, lead) if swapped else (lead, follower)
    return _in_common(own, other, _inverse(pairs) if swapped else pairs, hints)


def _inverse(pairs: dict[str, str]) -> dict[str, str]:
    return {theirs: ours for ours, theirs in pairs.items() if theirs != NO_STATE}


def _with_part(source: Source, other: DescribedModel) -> Source:
    if source.format is not Format.HUGGING_FACE or source.part:
        return source
    decodes = any(CONTEXT.search(port["name"]) for port in other.inputs)
    return attrs.evolve(source, part="decoder" if decodes else "encoder")


def _pinned(model: DescribedModel, other: DescribedModel) -> DescribedModel:
    shapes = pinned_axes(model.inputs, other.inputs)
    tables = {plain_name(port["name"]): port.get("table") for port in other.inputs}
    inputs = [
        {
            **port,
            "shape": shapes.get(port["name"], port["shape"]),
            "table": port.get("table") or tables.get(plain_name(port["name"])),
        }
        for port in model.inputs
    ]
    return attrs.evolve(model, facts={**model.facts, "inputs": inputs})


def _pinned_by_user(lead: Loaded, hints: Hints) -> set[str]:
    spans = {*hints.axis.values()}
    return {
        n for n, axis in lead.understood.interface.axes.items() if (axis.low, axis.high) in spans
    }


def _example(lead: Loaded, other: Source, hints: Hints) -> Interface:
    """A call that the one model takes, and what the user has said of the other's own inputs."""
    interface = lead.understood.interface
    call = plain_call(interface, lead.understood.sizes)
    case = UserCase(lead.described.source, interface, (call,))
    feeds = next(all_feeds(case)) | initial_states(interface, call)
    given = {p.name: (p.dtype, feeds[p.name]) for p in interface.inputs if p.role is not Role.BEAMS}
    if other.format is Format.TORCHSCRIPT and interface.variables:
        # What the one keeps inside, the other may take as arguments.
        held = enumerate(_one_call(lead.host, case)[1].values())
        given |= {f"state_{i}": (state.dtype.name, np.zeros_like(state)) for i, state in held}
    ports = [
        Port(name, dtype, values.shape, Role.CONSTANT, constant=np.append(values, 0))
        for name, (dtype, values) in given.items()
    ]
    more = (port for port in example_of(hints).inputs if port.name not in feeds)
    return Interface((*ports, *more), (), {})


def _in_common(
    artifact: Loaded, source: Loaded, pairs: dict[str, str], hints: Hints
) -> tuple[Loaded, Loaded, Counterpart]:
    ours, theirs = artifact.understood.interface, source.understood.interface
    drawn = {port.name: port for port in theirs.drawn}
    inputs = {p.name: pairs[p.name] for p in ours.drawn if pairs.get(p.name) in drawn}
    require_matched(ours, theirs, inputs)
    declared, axes = artifact.described.facts.get("ranges", {}), dict(ours.axes)
    for name, axis in ((name, theirs.axes[name]) for name in axes.keys() & theirs.axes.keys()):
        low, high = declared.get(name, (1, axis.high))
        high = min(axis.high, high)
        axes[name] = Axis(min(max(axis.low, low), high), high, axis.steady or axes[name].steady)
    pads = all(port.name in inputs for port in ours.having(Role.MASK))
    ours = attrs.evolve(
        ours,
        axes=axes,
        pads_right=pads,
        pads_left=pads and ours.pads_left and theirs.pads_left,
    )
    for port in (port for port in ours.having(Role.TOKENS) if port.name in inputs):
        ours = ours.with_input(
            attrs.evolve(port, high=min(port.high, drawn[inputs[port.name]].high))
        )
    # A model that is not told its positions counts padding, unless it only sums its mask.
    told = all(
        any(len(p.shape) > 1 for p in s.having(Role.POSITIONS)) or not s.pads_left
        for s in (artifact.understood.interface, theirs)
    )
    ours, theirs = (attrs.evolve(side, skips_padding=told) for side in (ours, theirs))
    theirs = attrs.evolve(
        theirs, axes={name: axes.get(name, axis) for name, axis in theirs.axes.items()}
    )
    artifact, source = _with(artifact, ours), _with(source, theirs)
    against = Counterpart(source.described.source, theirs, inputs, {})
    return artifact, source, _with_results(artifact, source.host, against, hints)


def _with(loaded: Loaded, interface: Interface) -> Loaded:
    loaded.host.loading = attrs.evolve(loaded.host.loading, interface=interface)
    return attrs.evolve(loaded, understood=attrs.evolve(loaded.understood, interface=interface))


def _with_results(
    artifact: Loaded, source: Host, against: Counterpart, hints: Hints
) -> Counterpart:
    """One call on both sides tells which outputs and states go together."""
    interface, random = artifact.understood.interface, np.random.default_rng(0)
    call = drawn_call(interface, artifact.understood.sizes, random)
    case = UserCase(artifact.described.source, interface, (call,), against=against)
    (outputs, states), (their_outputs, their_states) = (
        _one_call(host, own)
        for host, own in ((artifact.host, case), (source, for_the_source(case)))
    )
    named = {plain_name(name): name for name in their_outputs}
    pairs = {name: named[plain_name(name)] for name in outputs if plain_name(name) in named}
    pairs |= {ours: theirs for ours, theirs in hints.match.items() if ours in outputs}
    left = {name: values for name, values in outputs.items() if name not in pairs}
    free = {name: values for name, values in their_outputs.items() if name not in pairs.values()}
    pairs |= match_by_value(left, free)
    left = {name: values for name, values in left.items() if name not in pairs}
    if len(left) == len(outputs) == 1 and len(free) == 1:  # Then its shape is the finding.
        pairs |= dict(zip(left, free, strict=True))
    if not (pairs := {ours: theirs for ours, theirs in pairs.items() if theirs != NO_STATE}):
        shapes = ", ".join(f"{name} {list(values.shape)}" for name, values in their_outputs.items())
        problem = f"No output matches one of the source's, which are {clipped(shapes, 300)}."
        raise ask(problem, *(f"--match {name}=NAME" for name in list(outputs)[:3]))
    return attrs.evolve(against, outputs=pairs, states=match_by_value(states, their_states))


def _one_call(host: Host, case: UserCase) -> tuple[Tensors, Tensors]:
    """Its outputs, which are states only if it has no others, and its states."""
    called, held = host.run(write_passes(case, whole=True)), host.run(write_states(case, False))
    if called.failed:
        side = "source" if host.loading.is_source else "artifact"
        problem = clipped(one_line(called.message), 400)
        raise BadInput(f"the {side} refuses a call that the other model takes: {problem}")
    fed = {port.fed_by for port in case.interface.having(Role.STATE)}
    outputs = {name: values for name, values in called.results[0].items() if name not in fed}
    return outputs or called.results[0], held.results[0] if held.results else {}
