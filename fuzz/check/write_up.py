"""From a supplied model's failure to an entry: confirm, shrink, locate, anonymise, blame."""

import contextlib
import datetime
import hashlib
from collections.abc import Mapping
from pathlib import Path

import attrs
import numpy as np

from seqfuzz.fuzz.atomic import write_atomically
from seqfuzz.fuzz.check import evidence
from seqfuzz.fuzz.check.arbitrate import Ruling, arbitrate
from seqfuzz.fuzz.check.failing import Failing, Trial, storable
from seqfuzz.fuzz.check.locate import Cut, Locator
from seqfuzz.fuzz.check.sources import find_source, for_storing
from seqfuzz.fuzz.entry import UNDECIDED, Entry, Origin, Status, this_hardware
from seqfuzz.fuzz.lies_in import by_symptom
from seqfuzz.fuzz.signature import Signature, Symptom
from seqfuzz.oracles.stage import Device
from seqfuzz.oracles.supplied.graphs import editing
from seqfuzz.oracles.supplied.graphs.anonymous import anonymised, can_anonymise
from seqfuzz.oracles.supplied.graphs.editing import Model
from seqfuzz.oracles.supplied.hosts import Host
from seqfuzz.oracles.verdict import Verdict
from seqfuzz.oracles.zygote import OutOfTime
from seqfuzz.strategies.supplied.case import all_feeds, initial_states
from seqfuzz.strategies.supplied.interface import Format, Source

LARGEST_INLINE = 2048  # Numbers, in a model that is kept in its entry.
LARGEST_FILE = 2**30
ANONYMISING_TRIES = 6

_NONE_YET = evidence.Evidence(UNDECIDED, "It was not followed up far enough to blame a side.")


@attrs.frozen(eq=False)
class Written:
    entry: Entry
    node: str  # By its own name, which an anonymised entry lacks.
    files: list[Path]
    problem: str = ""  # What kept it from being narrowed down any further.


@attrs.define(eq=False)
class WriteUp:
    """Each step leaves something that can be stored, since time can run out at any point."""

    trial: Trial
    failing: Failing
    gpus: Mapping[Host, str | None]
    out: Path  # The run folder.
    models: Path | None  # Where an anonymised model goes, if one is wanted.
    _cut: Cut | None = None
    _model: Model | None = None  # Of `failing`, once that is no longer the user's.
    _whole: Failing | None = None
    _ruling: Ruling | None = None
    _node: str = ""
    _anonymised: bool = False
    _gpu_only: bool = False
    _finished: bool = False
    _verdicts: dict[str, Verdict] = attrs.field(factory=dict)
    _evidence: evidence.Evidence = _NONE_YET

    def run(self) -> Written:
        problem = ""
        try:
            self._establish()
        except OutOfTime:
            pass
        except Exception as error:  # A graph can hold anything, and the failure is confirmed.
            problem = f"{type(error).__name__}: {error}"
        return attrs.evolve(self._written(), problem=problem)

    def _establish(self) -> None:
        trial = self.trial
        self.failing = self._whole = trial.shrunk(self.failing)
        outcomes = trial.judge.judge(self.failing.case).outcomes
        self._verdicts = {host.route.name: outcome.verdict for host, outcome in outcomes.items()}
        self._evidence = evidence.weigh(trial, self.failing, outcomes)
        self._gpu_only = trial.subject.device is Device.GPU and not self._fails_on_cpu()
        if self.failing.case.source.format is Format.ONNX:
            self._narrow_down(Locator(trial, self.failing))
        self._finished = not trial.must_hurry()

    def _fails_on_cpu(self) -> bool:
        judge, subject = self.trial.judge, self.trial.subject
        on_cpu = judge.hosts.start(subject.route.twin, subject.loading)
        with contextlib.closing(on_cpu):
            return (
                Symptom.of(Trial(judge, on_cpu).outcome(self.failing.case)) == self.failing.symptom
            )

    def _narrow_down(self, locator: Locator) -> None:
        if cut := locator.locate():
            self._cut, self._node = cut, cut.node_words
            self.failing, self._model = cut.failing, cut.model
        if self.models:
            self._anonymise()
        if self._cut is None:
            return
        if self._evidence.stage == UNDECIDED:
            self._evidence = (
                evidence.by_changing_form(locator, self._cut, self.trial) or self._evidence
            )
        self._ruling = arbitrate(locator, self._cut, self.gpus.get(self.trial.subject))
        with self.trial.on(self.failing.case) as trial:
            self.failing = trial.shrunk(self.failing)

    def _anonymise(self) -> None:
        scratch, case = self.trial.judge.hosts.scratch, self.failing.case
        light = self._model or editing.light_copy(case.source, scratch)
        if not can_anonymise(light) or editing.weight_bytes(light) > LARGEST_FILE:
            return
        whole = editing.with_weights(light, scratch)
        for seed in range(ANONYMISING_TRIES):
            model, renamed = anonymised(whole, case, seed)
            renamed = attrs.evolve(renamed, source=editing.save(model, scratch))
            with self.trial.on(renamed) as trial:
                found = Failing(renamed, trial.outcome(renamed))
            ours, theirs = self.failing.symptom, found.symptom
            # An error's message may hold the names.
            if (ours.verdict, ours.wrong, ours.exception) == (
                theirs.verdict,
                theirs.wrong,
                theirs.exception,
            ):
                self.failing, self._model, self._anonymised = found, model, True
                if self._cut:
                    node = model.graph.node[list(light.graph.node).index(self._cut.node)]
                    self._cut = Cut(node, model, next(all_feeds(renamed)), found)
                return

    def _written(self) -> Written:
        subject, home = self.trial.subject, self.trial.judge.home
        source, symptom = home.loading.source, (self._whole or self.failing).symptom
        relation = self.failing.case.relation
        # A converter's fault shows on each runtime after it, and is still one.
        converters = [converter.stage.name for converter in subject.route.like.converters]
        where = self._evidence.stage if self._evidence.stage in converters else subject.route.name
        model = (source.sha256, source.path * source.format.is_factory)
        what = (symptom.verdict, symptom.wrong, symptom.error, relation, self._node)
        parts = (*model, where, subject.device, *what, self._anonymised)
        identifier = hashlib.sha256("\n".join(map(str, parts)).encode()).hexdigest()[:8]
        files = self._save_cut(identifier)
        ruling, hidden = self._ruling, self._anonymised
        origin = Origin(
            model="" if hidden else for_storing(source).path,
            sha256="" if hidden else source.sha256,
            differing=subject.route.name,
            against=home.route.name,
            node=self._cut.node.op_type if self._cut and hidden else self._node,
            evidence=ruling.words if ruling else self._evidence.words,
            known_as=ruling.known_as if ruling else "",
            anonymised=hidden,
        )
        entry = ruling.entry if ruling else self._entry(files)
        return Written(
            attrs.evolve(entry, id=identifier, origin=origin, title=_title(entry, origin)),
            self._node,
            files,
        )

    def _entry(self, files: list[Path]) -> Entry:
        subject, failing = self.trial.subject, self._stored(files)
        return Entry(
            id="",
            title="",
            status=Status.NEW,
            stage=self._evidence.stage,
            via=self._evidence.via,
            route=subject.route.name,
            device=subject.device,
            gpu_only=self._gpu_only,
            lies_in=by_symptom(failing.outcome) if self._gpu_only else None,
            shrunk=self._finished,
            features=frozenset(filter(None, [failing.case.relation])),
            routes=self._verdicts | {subject.route.name: failing.outcome.verdict},
            versions=self.trial.versions,
            hardware=this_hardware(self.gpus.get(subject)),
            found=f"{datetime.datetime.now(datetime.UTC):%Y-%m-%dT%H:%M:%SZ}",
            failure=storable(failing.outcome),
            case=failing.case,
        )

    def _stored(self, files: list[Path]) -> Failing:
        """A small model goes into the entry. Any other is referred to, and never copied."""
        failing = self.failing
        if self._model and editing.numbers_in(self._model) <= LARGEST_INLINE:
            whole = editing.with_weights(self._model, self.trial.judge.hosts.scratch)
            if text := editing.as_text(whole):
                source = Source(Format.ONNX, text=text)
                return attrs.evolve(failing, case=attrs.evolve(failing.case, source=source))
        if self._anonymised and self.models:
            write_atomically(path := self.models / files[0].name, files[0].read_bytes())
            source = find_source(str(path))
        else:
            failing = self._whole or failing
            source = failing.case.source
        return attrs.evolve(failing, case=attrs.evolve(failing.case, source=for_storing(source)))

    def _save_cut(self, identifier: str) -> list[Path]:
        """The model and its inputs, for tools other than seqfuzz."""
        if self._model is None or editing.weight_bytes(self._model) > LARGEST_FILE:
            return []
        case, path = self.failing.case, self.out / f"{identifier}.onnx"
        whole = editing.with_weights(self._model, self.trial.judge.hosts.scratch)
        write_atomically(path, whole.SerializeToString())
        feeds = next(all_feeds(case)) | initial_states(case.interface, case.script[0])
        np.savez(path.with_suffix(".npz"), **feeds)  # type: ignore[arg-type]
        return [path, path.with_suffix(".npz")]


def _title(entry: Entry, origin: Origin) -> str:
    model = Path(origin.model).name or "an anonymised model"
    place = f"at {origin.node} of {model}" if origin.node else f"on {model}"
    if entry.stage == UNDECIDED and entry.failure.verdict is Verdict.MISMATCH:
        return f"{origin.differing} differs from {origin.against} {place}"
    blamed = origin.differing if entry.stage == UNDECIDED else entry.stage
    return f"{blamed} {Signature(blamed, entry.signature.symptom, frozenset()).what} {place}"
