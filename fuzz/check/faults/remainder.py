"""An ONNX model less the faults found so far, so that none of them hides another."""

import contextlib
from collections.abc import Mapping

import attrs

from seqfuzz.fuzz.check.faults.failing import Failing, Trial, single_call
from seqfuzz.fuzz.check.faults.locate import Cut, Place
from seqfuzz.oracles.errors import HarnessFault
from seqfuzz.oracles.reference.budget import Effort
from seqfuzz.oracles.reference.interpreter import Tensors
from seqfuzz.oracles.user_model.graphs import cutting, editing, reading, settings
from seqfuzz.oracles.user_model.graphs.editing import Model
from seqfuzz.oracles.user_model.passes import write_passes
from seqfuzz.oracles.verdict import Outcome, Verdict
from seqfuzz.strategies.user_model.case import UserCase
from seqfuzz.strategies.user_model.interface import Source
from seqfuzz.strategies.user_model.simpler import FEW_CALLS


@attrs.frozen
class Remedies:
    """A node goes by its first result."""

    branches: Mapping[str, bool] = attrs.field(factory=dict)  # Of the Ifs that hold the nodes.
    dropped: frozenset[tuple[str, str]] = frozenset()  # Nodes, each with a setting that it loses.
    removed: frozenset[str] = frozenset()  # Nodes whose results come from the primary route.

    def and_for(self, cut: Cut, place: Place) -> "Remedies":
        """A node that is right without some setting stays, since it may have a second fault."""
        node = cutting.results_of([cut.node])[0]
        dropped = self.dropped | {(node, setting) for setting in place.settings[:1]}
        removed = self.removed | ({node} if not place.settings else set())
        if (dropped, removed) == (self.dropped, self.removed):
            return self
        return Remedies({**self.branches, **cut.branches}, dropped, removed)


@attrs.define(eq=False)
class _Part:
    """A model made from the user's, which stays loaded from call to call."""

    model: Model
    source: Source
    outputs: list[str]
    trial: Trial | None = None

    def case(self, like: UserCase, feeds: Tensors) -> UserCase:
        fed = {port.name: feeds[port.name] for port in editing.fed_inputs(self.model.graph)}
        return single_call(self.source, like.interface, fed, self.outputs)


@attrs.frozen(eq=False, kw_only=True)
class Remainder(Trial):
    """It takes the user's model's cases. Each call starts from the primary route's states."""

    remedies: Remedies
    _parts: dict[str, _Part] = attrs.field(factory=dict)
    _loaded: contextlib.ExitStack = attrs.field(factory=contextlib.ExitStack)

    def restart(self) -> None:
        self._loaded.close()
        for part in self._parts.values():
            part.trial = None

    def outcome(self, case: UserCase, most: Effort = Effort.CONFIRM) -> Outcome:
        for step, feeds in enumerate(
            self.whole_feeds(case.with_calls(range(len(case.script))[:FEW_CALLS]))
        ):
            fed = self._with_removed(case, feeds)
            if fed is None or not (rest := self._parts["rest"]).outputs:
                break
            call = rest.case(case, fed)
            outcome = self._on(rest, call).outcome(call, most)
            if outcome.verdict.is_failure and outcome.step is None:
                raise HarnessFault(f"the rest of the model does not load: {outcome.message}")
            if outcome.verdict.is_failure:
                return attrs.evolve(outcome, step=step)
        return Outcome(Verdict.AGREE)

    def failing_call(self, failing: Failing) -> tuple[Model, Tensors, list[str]]:
        feeds = self.whole_feeds(failing.case)[failing.outcome.step or 0]
        rest = self._parts["rest"]
        return rest.model, self._with_removed(failing.case, feeds) or feeds, rest.outputs

    def _with_removed(self, case: UserCase, feeds: Tensors) -> Tensors | None:
        """None if the primary route cannot give the removed nodes' results."""
        if "removed" not in self._parts:
            self._parts["eased"] = self._part(eased := self._eased(case))
            results = cutting.results_of(self._removed_from(eased))
            self._parts["removed"] = self._part(cutting.extract(eased, results, feeds), results)
        if (removed := self._parts["removed"]).outputs:
            judge = self._on(removed, call := removed.case(case, feeds)).judge
            if (run := judge.run_code(write_passes(call), judge.primary)).failed:
                return None
            feeds = feeds | cutting.with_scalars(removed.model, run.results[0])
        if "rest" not in self._parts:
            self._parts["rest"] = self._rest(self._parts["eased"].model, feeds)
        return feeds

    def _eased(self, case: UserCase) -> Model:
        model = editing.with_types(editing.light_copy(case.source, self.judge.hosts.scratch))
        for result, taken in self.remedies.branches.items():
            for choice in [node for node in model.graph.node if result in node.output]:
                model = cutting.with_branch(model, choice, taken)
        for result, setting in sorted(self.remedies.dropped):
            model = settings.without(model, result, setting)
        return model

    def _removed_from(self, model: Model) -> list[editing.Node]:
        return [node for node in model.graph.node if self.remedies.removed & {*node.output}]

    def _rest(self, model: Model, feeds: Tensors) -> _Part:
        """What a removed node reads becomes an output, so that the nodes before it still run."""
        computed = {*cutting.results_of(cutting.computing(model))} - feeds.keys()
        read = [name for node in self._removed_from(model) for name in editing.reads(node)]
        ends = dict.fromkeys([*read, *(port.name for port in model.graph.output)])
        comparable = computed - reading.randomness(model)[1]
        outputs = [name for name in ends if name in comparable]
        return self._part(cutting.extract(model, outputs, feeds), outputs)

    def _part(self, model: Model, outputs: list[str] | None = None) -> _Part:
        return _Part(model, editing.save(model, self.judge.hosts.scratch), outputs or [])

    def _on(self, part: _Part, call: UserCase) -> Trial:
        part.trial = part.trial or self._loaded.enter_context(self.on(call))
        return part.trial
