"""Find the first node of an ONNX model at which two routes part, and cut it out."""

import bisect
import contextlib
from collections.abc import Iterator, Mapping, Sequence

import attrs
import numpy as np
from onnx import helper

from seqfuzz.fuzz.check.faults.failing import Failing, Trial, single_call
from seqfuzz.oracles.errors import HarnessFault
from seqfuzz.oracles.reference.budget import Effort
from seqfuzz.oracles.reference.interpreter import Tensors
from seqfuzz.oracles.user_model.graphs import cutting, editing, settings
from seqfuzz.oracles.user_model.graphs.editing import Model, Node
from seqfuzz.oracles.user_model.passes import write_passes
from seqfuzz.oracles.verdict import Verdict, Wrong
from seqfuzz.strategies.arrays import Array
from seqfuzz.strategies.data.codec import digest
from seqfuzz.strategies.user_model.case import UserCase

SPANS = (1, 2, 4, 8, 16)  # A fault may need the nodes that a runtime fuses with this one.


@attrs.frozen(eq=False)
class Cut:
    """The smallest part of the model that still fails, with its inputs."""

    node: Node
    model: Model
    feeds: Tensors
    failing: Failing
    branches: Mapping[str, bool] = attrs.field(factory=dict)  # The way to it, by each If's result.

    @property
    def node_words(self) -> str:
        return node_words(self.node)


@attrs.frozen
class Place:
    """Where a fault lies. All is empty for one that spoils the results of any node."""

    kind: str = ""  # Of the node.
    result: int | None = None  # The first of the node's that is wrong.
    settings: tuple[str, ...] = ()  # Those without which the node is right.


def node_words(node: Node) -> str:
    return f"{node.op_type} {node.name or next(iter(cutting.results_of([node])), '')!r}"


@attrs.frozen(eq=False)
class Locator:
    trial: Trial
    failing: Failing
    places: dict[bytes, Place] = attrs.field(factory=dict)  # Those that were worked out before.

    def locate(self) -> Cut | None:
        """None if the failure needs earlier calls, or if time ran out."""
        model, feeds, outputs = self.trial.failing_call(self.failing)
        # Another output may be wrong for another reason.
        wrong = [name for name in outputs if name == self.failing.outcome.tensor]
        choices = [wrong, outputs] if wrong and wrong != outputs else [outputs]
        parts = (cutting.extract(model, names, feeds) for names in choices)
        if (whole := next((part for part in parts if self._fails(part, feeds)), None)) is None:
            return None
        model, branches = editing.with_types(whole), {}
        while (node := self._first_node(model, feeds)) and node.op_type == "If":
            if not (condition := self.values(model, feeds, node.input[:1])):
                break
            opened = cutting.with_branch(model, node, taken := bool(condition[node.input[0]].all()))
            if not self._fails(opened, feeds):
                break
            model, branches[cutting.results_of([node])[0]] = opened, taken
        cut = self._cut(model, feeds, node) if node else None
        return cut and attrs.evolve(cut, branches=branches)

    def place(self, cut: Cut, whole: Model) -> Place:
        """The values are the same in every check, so that the place does not vary with the seed."""
        random, fed = np.random.default_rng(0), editing.fed_inputs(cut.model.graph)
        feeds = {port.name: cut.feeds[port.name] for port in fed}
        floats = [name for name, values in feeds.items() if values.dtype.kind == "f"]
        for name in floats:
            feeds[name] = np.asarray(random.uniform(-1, 1, feeds[name].shape), feeds[name].dtype)
        asked = (cut.model.SerializeToString(), feeds, cut.failing.outcome.tensor)
        if (key := digest((*asked, repr(self.failing.symptom)))) not in self.places:
            self.places[key] = self._place(cut, whole, feeds, next(iter(floats or feeds)))
        return self.places[key]

    def _place(self, cut: Cut, whole: Model, feeds: Tensors, passed: str) -> Place:
        if self._fails(cutting.passing_on(cut.model, passed, feeds[passed]), feeds, Effort.QUICK):
            return Place()
        ordinary = self._fails(cut.model, feeds, Effort.QUICK)
        results = cutting.results_of([cut.node])
        wrong = (ordinary or cut.failing).outcome.tensor
        needed = tuple(self._needed(cut, feeds)) if ordinary else ()
        index = results.index(wrong) if wrong in results else None
        return Place(settings.kind_of(whole, cut.node), index, needed)

    def _needed(self, cut: Cut, feeds: Tensors) -> Iterator[str]:
        """A setting counts only if the results keep their shapes, so that the model still fits."""
        result, shapes = cutting.results_of([cut.node])[0], None
        for setting in settings.settings_of(cut.node):
            case = self.case_for(settings.without(cut.model, result, setting), feeds)
            with contextlib.suppress(HarnessFault), self.trial.on(case) as trial:
                if trial.judge.refusals([trial.judge.primary]):
                    continue
                judged = trial.judgement(case, Effort.QUICK)
                if judged.outcomes[trial.subject].verdict is Verdict.AGREE:
                    seen = judged.results[trial.judge.primary][0]
                    shapes = shapes or _shapes(self.values(cut.model, feeds, [*seen]) or {})
                    if _shapes(seen) == shapes:
                        yield setting

    def case_for(self, model: Model, feeds: Mapping[str, Array]) -> UserCase:
        source = editing.save(model, self.trial.judge.hosts.scratch)
        fed = {port.name: feeds[port.name] for port in editing.fed_inputs(model.graph)}
        outputs = [port.name for port in model.graph.output]
        return single_call(source, self.failing.case.interface, fed, outputs)

    def values(self, model: Model, feeds: Tensors, names: Sequence[str]) -> Tensors | None:
        """Those of any tensors, on the primary route."""
        asked = [name for name in dict.fromkeys(names) if name and name not in feeds]
        exposed = editing.copy_of(model)
        exposed.graph.node.extend(helper.make_node("Identity", [n], [f"{n}:seen"]) for n in asked)
        seen: Tensors = {}
        if asked:
            case = self.case_for(
                cutting.extract(exposed, [f"{n}:seen" for n in asked], feeds), feeds
            )
            with self.trial.on(case) as trial:
                run = trial.judge.run_code(write_passes(case), trial.judge.primary)
            if run.failed:
                return None
            seen = {name: run.results[0][f"{name}:seen"] for name in asked}
        return {name: (feeds | seen)[name] for name in names if name}

    def _fails(self, model: Model, feeds: Tensors, most: Effort = Effort.CONFIRM) -> Failing | None:
        """A wrong shape or value early on can turn into either, or into an error, later."""
        case, original = self.case_for(model, feeds), self.failing
        with contextlib.suppress(HarnessFault), self.trial.on(case) as trial:
            found = Failing(case, trial.outcome(case, most))
            if found.symptom == original.symptom:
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


def _shapes(tensors: Tensors) -> dict[str, tuple[int, ...]]:
    return {name: values.shape for name, values in tensors.items()}
