"""Entries of seqfuzz 0.1.0, whose ids say too little to tell two faults of a model apart.

Such an id only makes an entry a candidate. Its case is then run, to see which fault it holds.
"""

import contextlib
import itertools
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

import attrs
import numpy as np

from seqfuzz.fuzz.check.faults.failing import Failing, Trial
from seqfuzz.fuzz.check.faults.fault import Traced, id_of, trace
from seqfuzz.fuzz.check.faults.locate import Cut, Locator, node_words
from seqfuzz.fuzz.errors import CannotRun
from seqfuzz.fuzz.installation.model_files import find_again
from seqfuzz.fuzz.store.corpus import Index, load_entry
from seqfuzz.fuzz.store.entry import Entry
from seqfuzz.oracles.errors import HarnessFault
from seqfuzz.oracles.user_model.graphs import cutting, editing
from seqfuzz.oracles.verdict import NEXT_LINE, Verdict
from seqfuzz.strategies.user_model.case import RELATIONS, UserCase
from seqfuzz.strategies.user_model.feeds import all_feeds
from seqfuzz.strategies.user_model.interface import Format


@attrs.frozen(eq=False)
class Older:
    trial: Trial  # On the user's model.
    traced: Traced
    entry: Entry  # As it would be stored today.
    scope: Sequence[object]  # The model, the route and the device, with which each id begins.
    taken: Collection[str]  # The ids of the check's other faults. An entry stands for only one.

    def find(self, index: Index) -> list[Path]:
        if self.traced.failing.case.against:
            return []
        ids = {*self._ids()}.difference(self.taken)
        candidates = (path for path, fields in index.fields.items() if fields.get("id") in ids)
        return [path for path in candidates if self._has_the_fault(load_entry(path))]

    def _ids(self) -> Iterator[str]:
        fault, source, nodes = self.traced.fault, self.trial.judge.primary.loading.source, [""]
        if source.format is Format.ONNX:
            with contextlib.suppress(*editing.REFUSALS):
                model = editing.light_copy(source, self.trial.judge.hosts.scratch)
                nodes += map(node_words, editing.nodes(model))
        symptom, hidden = fault.symptom, bool(self.entry.origin and self.entry.origin.anonymised)
        errors = {symptom.error, *symptom.error.split(NEXT_LINE)}
        for more in itertools.product(errors, RELATIONS if fault.relation else [None], nodes):
            yield id_of(*self.scope, symptom.verdict, symptom.wrong, *more, hidden)

    def _has_the_fault(self, old: Entry) -> bool:
        if not isinstance(old.case, UserCase):
            return not isinstance(self.entry.case, UserCase) and _same_layer(old, self.entry)
        ours = self.trial.judge.primary.loading.source
        with contextlib.suppress(CannotRun, HarnessFault, *editing.UNREADABLE):
            case = attrs.evolve(old.case, source=find_again(old.case.source, [ours]))
            with self.trial.on(case) as trial:
                found = trial.confirmed(Failing(case, old.failure))
                if found is None or found.outcome.verdict is not old.failure.verdict:
                    return False
                if case.source.sha256 == ours.sha256:
                    return trace(trial, found, {}).fault == self.traced.fault
                if self.traced.cut is None:  # Then both are the whole model, anonymised.
                    return trace(trial, found, {}).fault.conditions == self.traced.fault.conditions
                return self._same_cut(Locator(trial, found), self.traced.cut)
        return False

    def _same_cut(self, locator: Locator, cut: Cut) -> bool:
        """A cut has lost the calls that led to it, so its sizes stand for their conditions."""
        case, place = locator.failing.case, self.traced.fault.place
        model = editing.light_copy(case.source, self.trial.judge.hosts.scratch)
        old = Cut(cutting.computing(model)[-1], model, next(all_feeds(case)), locator.failing)
        if place is None or locator.place(old, model) != place:
            return False
        shapes = [values.shape for values in next(all_feeds(cut.failing.case)).values()]
        ranks = [values.ndim for values in old.feeds.values()]
        if place.settings or not place.kind or ranks != [*map(len, shapes)]:
            return True
        pairs = [*zip(old.feeds.items(), shapes, strict=True)]
        if any((np.minimum(shape, 2) > values.shape).any() for (_, values), shape in pairs):
            return False  # Today's fault needs a size that the old one does without.
        for end in (slice(1), slice(-1, None)):
            crop = {0: slice(0), 1: end}
            fed = {
                name: np.asarray(values[tuple(crop.get(size, slice(None)) for size in shape)])
                for (name, values), shape in pairs
            }
            cropped = locator.case_for(model, fed)
            if locator.trial.outcome(cropped).verdict is not Verdict.AGREE:
                return True
        return False


def _same_layer(old: Entry, new: Entry) -> bool:
    """Both were judged by the reference, and shrunk as drawn cases."""
    if old.diagnosis and new.diagnosis:
        return old.diagnosis.name == new.diagnosis.name
    known = [entry.origin.known_as if entry.origin else "" for entry in (old, new)]
    return known[0] == known[1] if all(known) else old.features == new.features
