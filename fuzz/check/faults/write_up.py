"""From a user's model's failure to an entry: shrink, anonymise, blame."""

import contextlib
import datetime
import io
import zipfile
from pathlib import Path

import attrs
import numpy as np

from seqfuzz.fuzz.check.faults import evidence
from seqfuzz.fuzz.check.faults.arbitrate import Ruling, arbitrate
from seqfuzz.fuzz.check.faults.failing import Failing, Trial, storable
from seqfuzz.fuzz.check.faults.fault import Traced, id_of
from seqfuzz.fuzz.check.faults.locate import Cut, Locator
from seqfuzz.fuzz.check.faults.remainder import Remainder
from seqfuzz.fuzz.check.request import CheckRequest
from seqfuzz.fuzz.installation.model_files import find_source, for_storing, with_paths
from seqfuzz.fuzz.store.atomic import write_atomically
from seqfuzz.fuzz.store.entry import UNDECIDED, Entry, Origin, Status, this_hardware
from seqfuzz.fuzz.store.lies_in import by_symptom
from seqfuzz.fuzz.store.signature import Signature, Symptom
from seqfuzz.oracles.process.zygote import OutOfTime
from seqfuzz.oracles.reference.interpreter import Tensors
from seqfuzz.oracles.stages.stage import Device
from seqfuzz.oracles.user_model.graphs import editing
from seqfuzz.oracles.user_model.graphs.anonymous import anonymised, can_anonymise
from seqfuzz.oracles.user_model.graphs.editing import Model
from seqfuzz.oracles.verdict import Outcome, Verdict, Wrong
from seqfuzz.strategies.text import listed
from seqfuzz.strategies.user_model.feeds import all_feeds, initial_states
from seqfuzz.strategies.user_model.interface import Format, Source

LARGEST_INLINE = 2048  # Numbers, in a model that is kept in its entry.
LARGEST_FILE = 2**30
ANONYMISING_TRIES = 6

_NONE_YET = evidence.Evidence(UNDECIDED, "It was not followed up far enough to blame a side.")


@attrs.frozen(eq=False)
class Written:
    entry: Entry
    scope: tuple[object, ...]  # The model, the route and the device, with which its id begins.
    files: list[Path]
    problem: str = ""  # What kept it from being narrowed down any further.


@attrs.define(eq=False)
class WriteUp:
    """Each step leaves something that can be stored, since time can run out at any point."""

    trial: Trial
    traced: Traced
    gpu: str | None
    request: CheckRequest
    failing: Failing = attrs.Factory(lambda self: self.traced.failing, takes_self=True)
    _cut: Cut | None = None
    _model: Model | None = None  # Of `failing`, once that is no longer the user's.
    _whole: Failing | None = None  # On the user's model, unless another fault covers it there.
    _ruling: Ruling | None = None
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
        self._cut, covered = self.traced.cut, isinstance(self.trial, Remainder)
        self._whole = None if covered else self.failing
        if self._cut:
            self.failing, self._model = self._cut.failing, self._cut.model
        elif covered:
            self._model, feeds, _ = self.trial.failing_call(self.failing)
            case = Locator(self.trial, self.failing).case_for(self._model, feeds)
            self.failing = Failing(case, attrs.evolve(self.failing.outcome, step=0))
        if self._whole:
            self._weigh(self.trial, self._whole)
        else:
            with self.trial.on(self.failing.case) as trial:
                self._weigh(trial, self.failing)
        self._narrow_down(Locator(self.trial, self.traced.failing))
        self._finished = self.traced.finished and not self.trial.must_hurry()

    def _weigh(self, trial: Trial, failing: Failing) -> None:
        outcomes = {trial.judge.primary: Outcome(Verdict.AGREE), trial.subject: failing.outcome}
        if failing.outcome.verdict is not Verdict.TIMEOUT:
            outcomes = trial.judge.judge(failing.case).outcomes
        self._verdicts = {
            h.route.name: o.verdict for h, o in outcomes.items() if not h.loading.is_source
        }
        self._evidence = evidence.weigh(trial, failing, outcomes)
        self._gpu_only = trial.subject.device is Device.GPU and not _fails_on_cpu(trial, failing)

    def _narrow_down(self, locator: Locator) -> None:
        if self.request.anonymise:
            self._anonymise()
        if self._cut and self._evidence.stage == UNDECIDED:
            self._evidence = (
                evidence.by_changing_form(locator, self._cut, self.trial) or self._evidence
            )
        self._ruling = arbitrate(locator, self._cut, self.gpu) if self._cut else None
        if self._model:
            with self.trial.on(self.failing.case) as trial:
                self.failing = trial.shrunk(self.failing)
        if self._whole and not (self._ruling or self._anonymised or self._as_text()):
            self._whole = self.trial.shrunk(self._whole)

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
        subject, primary = self.trial.subject, self.trial.judge.primary
        source, cut, against = (
            subject.loading.source,
            self.traced.cut,
            self.traced.failing.case.against,
        )
        # A converter's fault shows on each runtime after it, and is still one.
        converters = [evidence.ARTIFACT, *(c.stage.name for c in subject.route.like.converters)]
        where = self._evidence.stage if self._evidence.stage in converters else subject.route.name
        scope = (source.sha256, source.path * source.format.is_factory, where, subject.device)
        more = [
            source.part,
            *subject.loading.settings,
            *([against.source.sha256] if against else []),
        ]
        identifier = id_of(*scope, *self.traced.fault.parts, self._anonymised, *filter(None, more))
        files = self._save_cut(identifier)
        ruling, hidden = self._ruling, self._anonymised
        origin = Origin(
            model="" if hidden else for_storing(source).path,
            sha256="" if hidden else source.sha256,
            differing=subject.route.name,
            against=primary.route.name,
            source=for_storing(against.source).path if against else "",
            node="" if cut is None else cut.node.op_type if hidden else cut.node_words,
            evidence=ruling.words if ruling else self._evidence.words,
            known_as=ruling.known_as if ruling else "",
            anonymised=hidden,
        )
        entry = ruling.entry if ruling else self._entry(files)
        title = _title(entry, origin)
        if needs := self.traced.fault.needs:
            title += f", with {listed(needs)}"
        return Written(attrs.evolve(entry, id=identifier, origin=origin, title=title), scope, files)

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
            hardware=this_hardware(self.gpu),
            found=f"{datetime.datetime.now(datetime.UTC):%Y-%m-%dT%H:%M:%SZ}",
            failure=storable(failing.outcome),
            case=failing.case,
        )

    def _as_text(self) -> tuple[str, ...]:
        if self._model is None or editing.numbers_in(self._model) > LARGEST_INLINE:
            return ()
        return editing.as_text(editing.with_weights(self._model, self.trial.judge.hosts.scratch))

    def _stored(self, files: list[Path]) -> Failing:
        """A small model goes into the entry. The user's own is referred to, and never copied."""
        failing = self.failing
        if text := self._as_text():
            source = Source(Format.ONNX, text=text)
        elif files and (self._anonymised or self._whole is None):
            path = self.request.corpus / "models" / files[0].name
            write_atomically(path, files[0].read_bytes())
            source = for_storing(find_source(str(path)))
        else:
            failing = self._whole or self.traced.failing
            return attrs.evolve(failing, case=with_paths(failing.case, for_storing))
        return attrs.evolve(failing, case=attrs.evolve(failing.case, source=source))

    def _save_cut(self, identifier: str) -> list[Path]:
        """The model and its inputs, for tools other than seqfuzz."""
        if self._model is None or editing.weight_bytes(self._model) > LARGEST_FILE:
            return []
        case, path = self.failing.case, self.request.out / f"{identifier}.onnx"
        whole = editing.with_weights(self._model, self.trial.judge.hosts.scratch)
        write_atomically(path, whole.SerializeToString())
        feeds = next(all_feeds(case)) | initial_states(case.interface, case.script[0])
        write_atomically(path.with_suffix(".npz"), _as_npz(feeds))
        return [path, path.with_suffix(".npz")]


def _fails_on_cpu(trial: Trial, failing: Failing) -> bool:
    judge, subject = trial.judge, trial.subject
    with contextlib.closing(judge.hosts.start(subject.route.twin, subject.loading)) as on_cpu:
        return Symptom.of(Trial(judge, on_cpu).outcome(failing.case)) == failing.symptom


def _as_npz(tensors: Tensors) -> bytes:
    """numpy.savez would take a tensor called `file` for its own argument."""
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, values in tensors.items():
            with archive.open(f"{name}.npy", "w") as member:
                np.lib.format.write_array(member, values)
    return content.getvalue()


def _title(entry: Entry, origin: Origin) -> str:
    model = Path(origin.model).name or "an anonymised model"
    place = f"at {origin.node} of {model}" if origin.node else f"on {model}"
    if entry.stage == evidence.ARTIFACT:
        what = Signature("", entry.signature.symptom, frozenset()).what
        differs = entry.failure.wrong is Wrong.VALUES
        return f"{model} {f'differs from {Path(origin.source).name}' if differs else what}"
    if entry.stage == UNDECIDED and entry.failure.verdict is Verdict.MISMATCH:
        return f"{origin.differing} differs from {origin.against} {place}"
    blamed = origin.differing if entry.stage == UNDECIDED else entry.stage
    return f"{blamed} {Signature(blamed, entry.signature.symptom, frozenset()).what} {place}"
