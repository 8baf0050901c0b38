"""Where an artifact first parts from its source: the call, and the state."""

import attrs
import numpy as np

from seqfuzz.fuzz.check.faults.failing import Failing, Trial
from seqfuzz.oracles.user_model.levels import LEVELS, Loss
from seqfuzz.oracles.user_model.passes import write_states
from seqfuzz.strategies.arrays import Array
from seqfuzz.strategies.text import counted
from seqfuzz.strategies.user_model.feeds import for_the_source, streams_so_far

LEAST_PARTING = 1e-3  # Of a state's size.
PARTING_FACTOR = 10  # Times the noise that rounding and compression stand for.


def call_words(failing: Failing) -> str:
    if (step := failing.outcome.step) is None:
        return ""
    length = failing.case.interface.length([*streams_so_far(failing.case)][step].shape[1])
    so_far = (
        f", {counted(length, 'position')} into the stream"
        if failing.case.interface.is_stateful
        else ""
    )
    return f"Call {step} is the first to go wrong{so_far}."


def state_words(trial: Trial, failing: Failing) -> str:
    case = attrs.evolve(failing.case, relation=None)
    if not (case.against and case.against.states) or failing.case.relation:
        return ""
    sides = ((trial.subject, case), (trial.judge.primary, for_the_source(case)))
    ours, theirs = (trial.judge.run_code(write_states(c, False), host).results for host, c in sides)
    loss = Loss.of(case, trial.subject.in_effect, own_weights=False)
    noise = loss.overall if loss else LEVELS[case.interface.rounding].noise
    calls = zip(ours, theirs, streams_so_far(case), strict=False)
    for step, (found, right, tokens) in enumerate(calls):
        for name, other in case.against.states.items():
            axis = (case.interface.growing or {}).get(name)
            if (apart := _apart(found[name], right[other], tokens, axis)) > max(
                LEAST_PARTING, PARTING_FACTOR * noise
            ):
                how = (
                    f"by {apart:.1%} of its size"
                    if apart < np.inf
                    else "in its shape, or is not finite"
                )
                which = f"{name}, the source's {other}"
                return f"The first state to diverge is {which}: {how} after call {step}."
    whole = len(ours) == len(theirs) == len(case.script)
    return "No state clearly diverges from the source's." * whole


def _apart(found: Array, right: Array, tokens: Array, axis: int | None) -> float:
    """Of the row and position that is furthest out. Padding does not count."""
    if found.size != right.size:
        return np.inf
    found, right = found.astype(np.float64), right.astype(np.float64).reshape(found.shape)
    if axis and (len(found), found.shape[axis]) == tokens.shape:
        found, right = (np.moveaxis(values, axis, 1)[tokens] for values in (found, right))
    found, right = (values.reshape(max(1, len(values)), -1) for values in (found, right))
    with np.errstate(all="ignore"):
        sizes = np.linalg.norm(right, axis=1)
        apart = np.linalg.norm(found - right, axis=1) / np.maximum(sizes, sizes.mean() + 1e-30)
    return float(np.nan_to_num(apart, nan=np.inf, posinf=np.inf).max())
