"""Find the first node of an ONNX model at which two routes part, and cut it out."""

import bisect
import contextlib
from collections.abc import Mapping, Sequence

import attrs
from onnx import helper

from seqfuzz.fuzz.check.failing import Failing, Trial, single_call
from seqfuzz.oracles.reference import Tensors
from seqfuzz.oracles.supplied.graphs import cutting, editing
from seqfuzz.oracles.supplied.graphs.editing import Model, Node
from seqfuzz.oracles.supplied.passes import write_passes
from seqfuzz.oracles.verdict import HarnessFault, Verdict, Wrong
from seqfuzz.strategies.arrays import Array
from seqfuzz.strategies.supplied.case import SuppliedCase, all_feeds, initial_states
from seqfuzz.strategies.supplied.interface import Role

SPANS = (1, 2, 4, 8, 16)  # A fault may need the nodes that a runtime fuses with this one.


@attrs.frozen(eq=False)
class Cut:
    """The smallest part of the model that still fails, with its inputs."""

    node: Node
    model: Model
    feeds: Tensors
    failing: Failing

    @property
    def node_words(self) -> str:
        return f"{self.node.op_type} {self.node.name or cutting.results_of([self.node])[0]!r}"


@attrs.frozen(eq=False)
class Locator:
    trial: Trial
    failing: Failing

    def locate(self) -> Cut | None:
        """None if the failure needs earlier calls or a relation, or if time ran out."""
        case = self.failing.case
        if case.relation or self.failing.outcome.verdict is Verdict.TIMEOUT:
            return None
        model = editing.with_types(editing.light_copy(case.source, self.trial.judge.hosts.scratch))
        feeds = self._last_call()
        of_values = self.failing.outcome.verdict is Verdict.MISMATCH
        outputs = [port.name for port in case.interface.outputs if not (port.random and of_values)]
        if not self._fails(whole := cutting.extract(model, outputs, feeds), feeds):
            return None
        model = editing.with_types(whole)
        while (node := self._first_node(model, feeds)) and node.op_type == "If":
            if not (condition := self.values(model, feeds, node.input[:1])):
                break
            opened = cutting.with_branch(model, node, bool(condition[node.input[0]].all()))
            if not self._fails(opened, feeds):
                break
            model = opened
        return node and self._cut(model, feeds, node)

    def case_for(self, model: Model, feeds: Mapping[str, Array]) -> SuppliedCase:
        source = editing.save(model, self.trial.judge.hosts.scratch)
        fed = {port.name: feeds[port.name] for port in editing.fed_inputs(model.graph)}
        outputs = [port.name for port in model.graph.output]
        return single_call(source, self.failing.case.interface, fed, outputs)

    def values(self, model: Model, feeds: Tensors, names: Sequence[str]) -> Tensors | None:
        """Those of any tensors, on the home route."""
        asked = [name for name in dict.fromkeys(names) if name and name not in feeds]
        exposed = editing.copy_of(model)
        exposed.graph.node.extend(helper.make_node("Identity", [n], [f"{n}:seen"]) for n in asked)
        seen: Tensors = {}
        if asked:
            case = self.case_for(
                cutting.extract(exposed, [f"{n}:seen" for n in asked], feeds), feeds
            )
            with self.trial.on(case) as trial:
                run = trial.judge.run_all(write_passes(case), [trial.judge.home])[trial.judge.home]
            if run.failed:
                return None
            seen = {name: run.results[0][f"{name}:seen"] for name in asked}
        return {name: (feeds | seen)[name] for name in names if name}

    def _last_call(self) -> Tensors:
        """The inputs of the call that fails, with the states that the home route had by then."""
        case, step = self.failing.case, self.failing.outcome.step or 0
        feeds = list(all_feeds(case))[step]
        if case.begins_stream(step):
            return feeds | initial_states(case.interface, case.script[step])
        before = self.trial.judge.home.run(write_passes(case)).results[step - 1]
        return feeds | {
            port.name: before[port.fed_by] for port in case.interface.having(Role.STATE)
        }

    def _fails(self, model: Model, feeds: Tensors) -> Failing | None:
        """A wrong shape or value early on can turn into either, or into an error, later."""
        case, original = self.case_for(model, feeds), self.failing
        with contextlib.suppress(HarnessFault), self.trial.on(case) as trial:
            found = Failing(case, trial.outcome(case))
            if found.symptom == original.symptom or found.symptom.resembles(original.symptom):
                return found
            if original.outcome.verdict is Verdict.MISMATCH and found.outcome.wrong is Wrong.VALUES:
                return found
        return None

    def _first_node(self, model: Model, feeds: Tensors) -> Node | None:
        nodes = cutting.computing(model)

        def has_parted(count: int) -> bool:
            if self.trial.must_hurry():
                return True
            return bool(
                self._fails(cutting.extract(model, cutting.frontier(model, count), feeds), feeds)
            )

        index = bisect.bisect_left(range(1, len(nodes)), True, key=has_parted)
        return nodes[index] if nodes and not self.trial.must_hurry() else None

    def _cut(self, model: Model, feeds: Tensors, node: Node) -> Cut | None:
        outputs, tried = cutting.results_of([node]), 0
        for span in SPANS:
            nodes, names = cutting.window(model, node, span)
            if len(nodes) > tried and (fed := self.values(model, feeds, names)):
                part = cutting.extract(model, outputs, fed)
                if failing := self._fails(part, fed):
                    return Cut(node, part, fed, failing)
            tried = len(nodes)
        count = cutting.computing(model).index(node) + 1
        for ends in (outputs, cutting.frontier(model, count)):
            if failing := self._fails(part := cutting.extract(model, ends, feeds), feeds):
                return Cut(node, part, feeds, failing)
        return None
