"""What makes two failures the same bug, and what that bug is called."""

import difflib
import hashlib
import re

import attrs

from seqfuzz.fuzz.phrases import in_words
from seqfuzz.fuzz.text import one_line
from seqfuzz.oracles.verdict import NEXT_LINE, Outcome, Verdict, Wrong
from seqfuzz.strategies.compatibility import GROUPS
from seqfuzz.strategies.features import (
    CELLS,
    FUNCTIONS,
    MISTAKES,
    MIXERS,
    RELATIONS,
    F,
    Features,
    closure,
    most_specific,
    ordered,
)

# How much data or which values a case happens to have. A bug can often be reached both with and
# without these, so they tell bugs apart only when nothing else does.
_INCIDENTAL = frozenset(
    {F.BATCHED, F.LONG, F.WIDE, F.LARGE_VALUES, F.SEVERAL_INFERS, F.QUERY, F.VARYING_SHAPES}
    | {F.CHUNKED, F.ALIGNED_HEADS}
)
_BASIC = frozenset({F.RECURRENT, *CELLS, F.MEMORY, F.ACCUMULATE, F.STATEFUL, F.BIAS, *MIXERS})
_WAYS_TO_A_PAST = ({F.INITIAL_STATE}, {F.SET}, {F.STATEFUL, F.SEVERAL_INFERS})
_TRACING = closure(GROUPS[F.TRACED])
_DYNAMIC = closure(GROUPS[F.DYNAMIC_AXES])
_RELATIONS = frozenset({F.METAMORPHIC, F.TWO_REQUESTS, *RELATIONS})
_GROWING = frozenset({F.ATTENTION, F.GROW})

ALIKE_MESSAGES = 0.9

_FUNCTIONS = "|".join(function.replace("_", "_?") for function in FUNCTIONS)
_VARIABLE_PARTS = [
    (r"\{\{function_node \S+\}\} ?", ""),  # TensorFlow's kernel varies with the processor.
    (r"\(\w*opset\d*::.*", "OPERANDS"),  # OpenVINO prints whatever feeds the node that failed.
    (r"0x[0-9a-fA-F]+", "N"),
    (r"\['[^\]]*(?:\]|$).*", "NAMES"),
    (r"[\w.+-]*(?:/[\w.+-]+){2,}", "PATH"),
    (r"\[[-\d?,.\s]*\]|\([-\d?,\sNone]*\)|\{[-\d?,\s]*\}", "SHAPE"),
    (f"(?i)'(?:{_FUNCTIONS})'", "FUNCTION"),
    (rf"(?i)(\bactivation\b[^:]*:? )(?:{_FUNCTIONS})\b", r"\1FUNCTION"),
    (r"\bDT_[A-Z]+", "TYPE"),
    (r"(?<![a-z])(?:alpha|beta)(?![a-z])", "PARAMETER"),
    (r"(?i)simple_?rnn|lstm|gru|rnn", "CELL"),
    (r"-?\d+(?:\.\d+)?(?:e[-+]?\d+)?", "N"),
]


def scrub(message: str) -> str:
    """Remove what differs between two cases that hit one error."""
    message = one_line(message)
    for pattern, placeholder in _VARIABLE_PARTS:
        message = re.sub(pattern, placeholder, message)
    return message


@attrs.frozen
class Symptom:
    """How a case fails. A crash's last words are left out: a corrupted heap has many."""

    verdict: Verdict
    wrong: Wrong | None
    error: str
    exception: str = attrs.field(default="", eq=False)  # A tracer may wrap it in its own type.
    in_converting: bool = attrs.field(default=False, eq=False)

    def resembles(self, other: "Symptom") -> bool:
        """Whether two errors differ only in a word or two, such as a name that scrubbing left."""
        if not self.error or not other.error:
            return False
        return difflib.SequenceMatcher(None, self.error, other.error).ratio() >= ALIKE_MESSAGES

    def continues(self, stored: "Symptom") -> bool:
        """Whether this is the stored symptom, or that error with a line that it was cut without."""
        lines = self.error.split(NEXT_LINE)
        cuts = {lines[0], lines[-1]}
        return self == stored or any(attrs.evolve(self, error=cut) == stored for cut in cuts)

    @staticmethod
    def of(outcome: Outcome) -> "Symptom":
        message = scrub(outcome.message) if outcome.verdict is Verdict.ERROR else ""
        exception = re.match(r"(\w+: (?=.))?", message)[0]  # type: ignore[index]
        error = message.removeprefix(exception)
        return Symptom(outcome.verdict, outcome.wrong, error, exception, bool(outcome.during))


def trigger_of(needed: Features) -> Features:
    """The features that name a bug, given those that its smallest case cannot do without."""
    needed -= {F.FLOAT32}
    if any(way <= needed for way in _WAYS_TO_A_PAST):
        needed -= {F.PAST}
    if F.MISUSE in needed:
        return closure(needed.intersection(MISTAKES))  # A missing check, whatever the model.
    if F.EMPTY in needed:
        # One missing check for an empty axis is reached through many options, each a code path.
        return frozenset(f for f in needed if f in _BASIC or F.EMPTY in closure([f])) - {
            F.STATEFUL,
            F.BIAS,
        }
    telling = needed - _INCIDENTAL
    return closure(telling) if telling - _BASIC else needed


def names_a_cause(diagnosis: str) -> bool:
    """Others only describe the output. Two bugs can share those, and one bug can have two."""
    return bool(diagnosis) and not diagnosis.startswith("output_")


@attrs.frozen
class Signature:
    stage: str
    symptom: Symptom
    trigger: Features
    gpu_only: bool = False
    via: str = ""
    also: frozenset[Verdict] = attrs.field(default=frozenset(), eq=False)
    diagnosis: str = attrs.field(default="", eq=False)
    of_converter: bool = attrs.field(default=False, eq=False)
    needs_used_model: bool = attrs.field(default=False, eq=False)  # A first session is right.

    def shows_as(self, symptom: Symptom) -> bool:
        """A bug that corrupts memory, state or a model may also raise, crash or hang."""
        return symptom == self.symptom or symptom.verdict in self.also

    def has_the_words_of(self, symptom: Symptom) -> bool:
        return bool(symptom.error) and symptom == self.symptom

    def covers(self, other: "Signature") -> bool:
        """Whether `other` is this bug again. An error is known by its message or its trigger."""
        if self.needs_used_model and not other.needs_used_model:
            return False
        via = self.via and other.via  # A bug that needs no converter shows after any.
        alike = attrs.evolve(other, symptom=self.symptom, trigger=self.trigger, via=via) == self
        # A feature can be in a trigger only because the smallest case's sizes of 1 hid the bug.
        nested = self.trigger <= other.trigger or other.trigger <= self.trigger
        if alike and nested and self.symptom.resembles(other.symptom):
            return True
        # A framework words one refusal in one way when it runs, and in another when it traces.
        raises = self.symptom.error and other.symptom.error
        if alike and raises and self.trigger == other.trigger - _TRACING:
            return True
        # What a converter cannot check along a dynamic axis, the runtime refuses later.
        if raises and other.via == self.stage and self.trigger == other.trigger - _DYNAMIC:
            return other.trigger != self.trigger
        alike = alike and (self._leads_to(other) or self.shows_as(other.symptom))
        if not alike or self.differs_in_diagnosis(other):
            return False
        if self.has_the_words_of(other.symptom) or self.trigger <= other.trigger:
            return True
        # One mistake can shrink to another cell or size each time. Two ways into it that differ
        # in more may be two places in the code, which is for a person to say.
        same_mistake = self.diagnosis == other.diagnosis and names_a_cause(self.diagnosis)
        return same_mistake and self.trigger - other.trigger <= _INCIDENTAL | _BASIC

    def _leads_to(self, other: "Signature") -> bool:
        """Whether the other symptom is what this one turns into, in the other's kind of model."""
        # Whatever takes a misshapen tensor, or a second run's stray input, raises in its own words.
        if self.symptom.wrong in (Wrong.SHAPE, Wrong.INCONSISTENT):
            return other.symptom.verdict is Verdict.ERROR
        if self.of_converter and self.symptom.error and not self.symptom.in_converting:
            # Each runtime refuses a badly converted model in its own words.
            return bool(other.symptom.error) and not other.symptom.in_converting
        kinds = self.symptom.wrong, other.symptom.wrong
        if kinds == (Wrong.VALUES, Wrong.INCONSISTENT):  # The first run was right by chance.
            return self.trigger == other.trigger - _RELATIONS
        # A state that is kept wrongly has the wrong length too, if it is one that grows.
        of_any_state = F.STATEFUL in self.trigger and self.trigger.isdisjoint(_GROWING)
        grows = not other.trigger.isdisjoint(_GROWING)
        return kinds == (Wrong.VALUES, Wrong.SHAPE) and of_any_state and grows

    def differs_in_diagnosis(self, other: "Signature") -> bool:
        return names_a_cause(self.diagnosis) and other.diagnosis not in ("", self.diagnosis)

    @property
    def id(self) -> str:
        symptom = self.symptom
        detail = [symptom.exception + symptom.error] if symptom.error else ordered(self.trigger)
        parts = [
            self.stage,
            symptom.verdict,
            symptom.wrong,
            self.gpu_only,
            *detail,
            *filter(None, [self.via, self.needs_used_model]),
        ]
        return hashlib.sha256("\n".join(map(str, parts)).encode()).hexdigest()[:8]

    @property
    def what(self) -> str:
        if self.symptom.wrong is Wrong.MEMORY:
            return "runs out of memory"
        if self.symptom.wrong is Wrong.ACCEPTED:
            return "accepts a bad call"
        if self.symptom.wrong is Wrong.INCONSISTENT:
            return "disagrees with itself"
        if self.symptom.wrong in (Wrong.SHAPE, Wrong.DTYPE):
            return f"returns the wrong {self.symptom.wrong}"
        if self.symptom.verdict is Verdict.MISMATCH:
            return f"returns wrong {self.symptom.wrong}"
        verbs = {Verdict.ERROR: "raises", Verdict.CRASH: "crashes", Verdict.TIMEOUT: "hangs"}
        return verbs[self.symptom.verdict]

    @property
    def named_features(self) -> tuple[str, ...]:
        """The trigger without what goes without saying, but with the kind of cell."""
        return ordered({*most_specific(self.trigger), *self.trigger.intersection(CELLS)})

    @property
    def title(self) -> str:
        return self._titled(in_words(self.trigger))

    @property
    def short_title(self) -> str:
        """Until shrinking has ended, most of the trigger is there by chance."""
        return self._titled("a case that is not fully shrunk")

    def _titled(self, case: str) -> str:
        what = f"{self.what} {self.symptom.exception.removesuffix(': ')}".strip()
        where = ", on GPU only" if self.gpu_only else ""
        where += f", after {self.via}" if self.via else ""
        return f"{self.stage} {what} for {case}{where}"
