"""Where two routes part at a recurrent node, the reference can say which is wrong."""

import attrs

from seqfuzz.fuzz.check.faults.failing import Trial
from seqfuzz.fuzz.check.faults.locate import Cut, Locator
from seqfuzz.fuzz.findings.hits import Match
from seqfuzz.fuzz.findings.investigate import Investigator
from seqfuzz.fuzz.store.corpus import BUNDLED, known_bugs
from seqfuzz.fuzz.store.entry import Entry
from seqfuzz.fuzz.store.failure import Failure
from seqfuzz.oracles.differential import Runner
from seqfuzz.oracles.stages.stage import Device
from seqfuzz.oracles.stages.target import Target
from seqfuzz.oracles.user_model.graphs import cutting, editing
from seqfuzz.oracles.user_model.graphs.lifting import lift
from seqfuzz.oracles.user_model.graphs.twins import RECURRENT
from seqfuzz.oracles.verdict import Verdict
from seqfuzz.strategies.data.case import Case


@attrs.frozen(eq=False)
class Ruling:
    entry: Entry  # For the node alone, shrunk and diagnosed as any drawn case is.
    words: str
    known_as: str


def arbitrate(locator: Locator, cut: Cut, gpu: str | None) -> Ruling | None:
    trial = locator.trial
    if cut.node.op_type not in RECURRENT or (case := _lifted(locator, cut)) is None:
        return None
    hosts = dict.fromkeys([trial.subject, trial.judge.primary])
    targets = [host.target for host in hosts]
    with Runner(trial.judge.hosts.settings, trial.judge.hosts.out_of_time) as runner:
        outcomes = {target: runner.check_fresh(case, target) for target in targets}
        wrong = [t for t, o in outcomes.items() if o.verdict is cut.failing.outcome.verdict]
        if not wrong:
            return None
        failure = Failure(case, outcomes[wrong[0]])
        investigator = _investigator(trial, runner, wrong[0], gpu)
        entry = investigator.write_up(failure)
        explained = investigator.attribute(Failure(entry.drawn, entry.failure))
    words = {Verdict.AGREE: "right", cut.failing.outcome.verdict: "wrong"}
    sides = (
        f"{t.route.name} is {words[o.verdict]}" for t, o in outcomes.items() if o.verdict in words
    )
    ruling = f"On that node alone, by seqfuzz's float64 reference, {' and '.join(sides)}."
    return Ruling(entry, ruling, explained.id if isinstance(explained, Match) else "")


def _investigator(trial: Trial, runner: Runner, target: Target, gpu: str | None) -> Investigator:
    routes = [host.route.like for host in (trial.judge.primary, trial.subject)]
    return Investigator(
        runner,
        target,
        gpu if target.device is not Device.CPU else None,
        routes,
        known_bugs([BUNDLED]),
        trial.must_hurry,
        routes,
    )


def _lifted(locator: Locator, cut: Cut) -> Case | None:
    node, model = cut.node, editing.with_types(cut.model)
    if (values := locator.values(model, cut.feeds, node.input)) is None:
        return None
    varying = cutting.window(model, node, 1)[1]
    alone = cutting.extract(model, cutting.results_of([node]), {n: values[n] for n in varying})
    declared = {port.name: port.type.tensor_type.shape.dim for port in alone.graph.input}
    dynamic = [not dim.dim_value for dim in declared.get(node.input[0], [])]
    return lift(node, values, varying, dynamic or [False, False])
