"""The table of metamorphic oracles."""

import itertools
from collections.abc import Iterator

import attrs

from seqfuzz.oracles.metamorphic import two_requests
from seqfuzz.oracles.metamorphic.fresh_reset import FreshReset
from seqfuzz.oracles.metamorphic.independent_rows import IndependentRows
from seqfuzz.oracles.metamorphic.inputs_kept import InputsKept
from seqfuzz.oracles.metamorphic.nan_padding import NanPadding
from seqfuzz.oracles.metamorphic.relation import Relation
from seqfuzz.oracles.metamorphic.repeated import Repeated
from seqfuzz.oracles.metamorphic.results_kept import ResultsKept
from seqfuzz.oracles.metamorphic.set_queried import SetQueried
from seqfuzz.oracles.metamorphic.snapshot import Snapshot
from seqfuzz.oracles.metamorphic.streaming import Streaming
from seqfuzz.oracles.stages.steps import StepWriter
from seqfuzz.strategies.data.case import Case
from seqfuzz.strategies.data.validate import is_valid
from seqfuzz.strategies.editing import edits
from seqfuzz.strategies.features import RELATIONS, F, Feature

ORACLES: dict[Feature, type[Relation]] = {
    F.STREAMING: Streaming,
    F.FRESH_RESET: FreshReset,
    F.SET_QUERIED: SetQueried,
    F.SNAPSHOT: Snapshot,
    F.INTERLEAVED: two_requests.Interleaved,
    F.THREADS: two_requests.Threads,
    F.ASYNCHRONOUS: two_requests.Asynchronous,
    F.INDEPENDENT_ROWS: IndependentRows,
    F.NAN_PADDING: NanPadding,
    F.REPEATED: Repeated,
    F.INPUTS_KEPT: InputsKept,
    F.RESULTS_KEPT: ResultsKept,
}


def relation_for(writer: StepWriter) -> Relation | None:
    return next((kind(writer) for name, kind in ORACLES.items() if writer.builder.has(name)), None)


def without_relation(case: Case) -> Case | None:
    """An ordinary case whose script does what the second pass of this one does."""
    for name in case.options.intersection(ORACLES):
        plain = attrs.evolve(case, options=case.options - {name})
        plain = edits.with_script(plain, ORACLES[name].as_script(case))
        return plain if is_valid(plain) else None
    return None


def plainer_forms(case: Case) -> Iterator[Case]:
    """Without its oracle, and then with each plainer one. One bug can show to several."""
    plain = without_relation(case)
    yield from filter(None, [plain])
    # What a second pass disturbs in the first, further steps may disturb as well.
    scripts = [case, plain or edits.twice(case)]
    plainer = itertools.takewhile(lambda name: name not in case.options, RELATIONS)
    for relation, script in itertools.product(plainer, scripts):
        other = edits.with_options(script, script.options.difference(RELATIONS) | {relation})
        if relation in other.options and is_valid(other):
            yield from filter(None, [without_relation(other), other])
