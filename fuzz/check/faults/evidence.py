"""Which side of a difference is wrong. A vote proves nothing, so often neither is blamed."""

import contextlib
from collections.abc import Iterator

import attrs
import numpy as np

from seqfuzz.fuzz.check.faults import parting
from seqfuzz.fuzz.check.faults.failing import Failing, Trial
from seqfuzz.fuzz.check.faults.locate import Cut, Locator
from seqfuzz.fuzz.store.entry import UNDECIDED
from seqfuzz.oracles.errors import HarnessFault
from seqfuzz.oracles.user_model.graphs import cutting
from seqfuzz.oracles.user_model.graphs.editing import Model
from seqfuzz.oracles.user_model.hosts import Host
from seqfuzz.oracles.user_model.passes import PROMISES
from seqfuzz.oracles.verdict import Outcome, Verdict, Wrong, beyond_budget
from seqfuzz.strategies.arrays import Array
from seqfuzz.strategies.features import F

MODEL = "model"  # The stage for a relation that the user asked for, and that no route meets.
ARTIFACT = "artifact"  # The stage for a file that differs from its source on each route.


@attrs.frozen
class Evidence:
    stage: str
    words: str
    via: str = ""


def weigh(trial: Trial, failing: Failing, others: dict[Host, Outcome]) -> Evidence:
    """What each route's outcome on the case can show, whatever the format."""
    subject, primary, outcome = trial.subject, trial.judge.primary, failing.outcome
    runtime = _runtime(subject)
    if failing.case.against:
        return _beside_source(trial, failing, others)
    if (exact := _in_float32(subject, others)) and exact.verdict is Verdict.AGREE:
        return Evidence(runtime, f"It is right in float32, and not with {settings_words(subject)}.")
    if relation := failing.case.relation:
        promise = f"It disagrees with itself. It should hold that {PROMISES[relation]}."
        of_the_model = failing.case.relation_may_not_hold or relation in (F.PADDING, F.REORDERED)
        if of_the_model and all(o.verdict.is_failure for o in others.values()):
            return Evidence(MODEL, f"No route keeps the promise that {PROMISES[relation]}.")
        if not subject.route.is_converted:
            return Evidence(runtime, promise)
    if failing.history and outcome.wrong is Wrong.VALUES and (used := _by_age(trial, failing)):
        return used
    if subject.route.is_converted:
        return _after_converter(subject, primary, outcome, others)
    if outcome.verdict is not Verdict.MISMATCH:
        accepted = "" if subject is primary else f", and {primary.route.name} takes the same inputs"
        return Evidence(runtime, f"It gives no result{accepted}.")
    if runtime == _runtime(primary):
        return Evidence(runtime, "It disagrees with itself, since both sides are that runtime.")
    return Evidence(UNDECIDED, "Nothing that was tried shows which side is right.")


def settings_words(host: Host) -> str:
    said = (f"{name} {value}" for name, value in host.in_effect.items() if value != "0")
    return ", ".join(said)


def _in_float32(subject: Host, others: dict[Host, Outcome]) -> Outcome | None:
    return next((o for h, o in others.items() if h.route.name == subject.route.in_float32), None)


def _beside_source(trial: Trial, failing: Failing, others: dict[Host, Outcome]) -> Evidence:
    """The source defines the model. Another route clears the file only if it is as exact."""
    subject, relation = trial.subject, failing.case.relation
    broken = (
        f"It disagrees with itself. It should hold that {PROMISES[relation]}." if relation else ""
    )
    where = [broken, parting.call_words(failing), parting.state_words(trial, failing)]
    exact = (h for h in others if not (h.loading.is_source or h.route.in_float32))
    if clear := next((h for h in exact if others[h].verdict is Verdict.AGREE), None):
        wrong = subject.route.name + f" with {settings_words(subject)}" * bool(subject.in_effect)
        stage = _runtime(subject)
        words = f"{clear.route.name} gets the same file right, and {wrong} does not."
    else:
        is_alone = len({_runtime(host) for host in others if not host.loading.is_source}) < 2
        stage, words = ARTIFACT, "No route that ran gets it right, so the fault is the file's"
        words += ", or else its runtime's." if is_alone else "."
    return Evidence(stage, " ".join(filter(None, [*where, words])))


def _by_age(trial: Trial, failing: Failing) -> Evidence | None:
    """The side whose answer is another in a fresh process."""
    trial.restart()
    outcome, results = failing.outcome, trial.judgement(failing.after(()).case).results
    for host, other in ((trial.subject, outcome.expected), (trial.judge.primary, outcome.actual)):
        fresh = results[host][outcome.step :][:1]
        if fresh and _within(fresh[0].get(outcome.tensor), other, outcome):
            words = f"{host.route.name} disagrees with itself: in a fresh process, both agree."
            return Evidence(_runtime(host), words)
    return None


def by_changing_form(locator: Locator, cut: Cut, trial: Trial) -> Evidence | None:
    """A route is wrong if its answer moves to the other's when only the model's form changes."""
    outcome = cut.failing.outcome
    if outcome.wrong is not Wrong.VALUES:
        return None
    for change, model in _same_function(cut):
        case = locator.case_for(model, cut.feeds)
        with contextlib.suppress(HarnessFault), trial.on(case) as changed:
            judged = changed.judgement(case)
            if judged.outcomes[changed.subject].verdict is not Verdict.AGREE:
                continue
            now = judged.results[changed.subject][0][outcome.tensor]
            for host, other in (
                (trial.subject, outcome.expected),
                (trial.judge.primary, outcome.actual),
            ):
                if _within(now, other, outcome):
                    words = f"{host.route.name} disagrees with itself: {change}, both agree."
                    return Evidence(_runtime(host), words)
    return None


def _same_function(cut: Cut) -> Iterator[tuple[str, Model]]:
    if (fixed := cutting.with_fixed_shapes(cut.model, cut.feeds)) != cut.model:
        yield "once the shapes are fixed", fixed
    if len(nodes := cutting.computing(cut.model)) > 1:
        exposed = cutting.extract(cut.model, cutting.results_of(nodes), cut.feeds)
        yield "once each node's result is an output", exposed


def _after_converter(
    subject: Host, primary: Host, outcome: Outcome, others: dict[Host, Outcome]
) -> Evidence:
    """The framework that a model is written in defines it."""
    like, runtime = subject.route.like, _runtime(subject)
    converter = like.converters[-1].stage.name
    defined = f"{primary.route.name} defines the model"
    if runtime == _runtime(primary):
        return Evidence(converter, f"{defined}, and runs it otherwise after {converter}.")
    for host, theirs in others.items():
        if host is subject or host.route.like.converters != like.converters:
            continue
        if theirs.verdict is Verdict.AGREE:
            words = f"{defined}, and {host.route.name} gets the same conversion right."
            return Evidence(runtime, words, via=converter)
        if theirs.step == outcome.step and _within(theirs.actual, outcome.actual, outcome):
            return Evidence(
                converter, f"{defined}, and {host.route.name} is wrong in the same way."
            )
    return Evidence(UNDECIDED, f"{defined}, so {converter} or {runtime} is wrong.")


def _within(values: Array | None, wanted: Array | None, outcome: Outcome) -> bool:
    if values is None or wanted is None or outcome.budget is None:
        return False
    values = np.atleast_1d(values).astype(np.float64)
    return values.shape == wanted.shape and not beyond_budget(values, wanted, outcome.budget).any()


def _runtime(host: Host) -> str:
    return host.route.like.runtime.stage.name
