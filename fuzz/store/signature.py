"""What makes two failures the same bug, and what that bug is called."""

import hashlib
import re

import attrs

from seqfuzz.oracles.diagnosis.misreadings import JOINT
from seqfuzz.oracles.verdict import NEXT_LINE, Outcome, Verdict, Wrong
from seqfuzz.strategies.data.case import Case
from seqfuzz.strategies.data.traits import features_of
from seqfuzz.strategies.features import CELLS, FUNCTIONS, MISTAKES, F, Features, ordered
from seqfuzz.strategies.rules.phrases import in_words
from seqfuzz.strategies.rules.settings import SETTINGS
from seqfuzz.strategies.rules.table import MIXERS, closure, most_specific
from seqfuzz.strategies.text import one_line

# How much data or which values a case happens to have. A bug can often be reached both with and
# without these, so they tell bugs apart only when nothing else does.
INCIDENTAL = frozenset(
    {F.BATCHED, F.LONG, F.WIDE, F.LARGE_VALUES, F.SEVERAL_INFERS, F.QUERY, F.VARYING_SHAPES}
    | {F.CHUNKED, F.ALIGNED_HEADS, F.MANY_INFERS}
)
_BASIC = frozenset({F.RECURRENT, *CELLS, F.MEMORY, F.ACCUMULATE, F.STATEFUL, F.BIAS, *MIXERS})
_WAYS_TO_A_PAST = ({F.INITIAL_STATE}, {F.SET}, {F.STATEFUL, F.SEVERAL_INFERS})

_FUNCTIONS = "|".join(function.replace("_", "_?") for function in FUNCTIONS)
_VARIABLE_PARTS = [
    (r"\{\{function_node \S+\}\} ?", ""),  # TensorFlow's kernel varies with the processor.
    (r"\(\w*opset\d*::.*", "OPERANDS"),  # OpenVINO prints whatever feeds the node that failed.
    (r' : \(".*\) -> \(".*?,\) ,', " OPERANDS"),  # So does ONNX Runtime, and what it feeds.
    (r"0x[0-9a-fA-F]+", "N"),
    (r"\['[^\]]*(?:\]|$).*", "NAMES"),
    (r"[\w.+-]*(?:/[\w.+-]+){2,}", "PATH"),
    (r"\[[-\d?,.\s]*\]|\([-\d?,\sNone]*\)|\{[-\d?,\s]*\}", "SHAPE"),
    (f"(?i)'(?:{_FUNCTIONS})'", "FUNCTION"),
    (rf"(?i)(\bactivation\b[^:]*:? )(?:{_FUNCTIONS})\b", r"\1FUNCTION"),
    (r"\bDT_[A-Z]+", "TYPE"),
    (r"\bab(?:cd?e?)?\b", "LAYOUT"),  # oneDNN spells a plain one with a letter for each axis.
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

    def continues(self, stored: "Symptom") -> bool:
        """Whether this is the stored symptom, or that error with lines that it was cut without."""
        lines = self.error.split(NEXT_LINE)
        ends = (end for at in range(1, len(lines)) for end in (lines[:at], lines[at:]))
        cuts = map(NEXT_LINE.join, ends)
        return self == stored or any(attrs.evolve(self, error=cut) == stored for cut in cuts)

    @staticmethod
    def of(outcome: Outcome) -> "Symptom":
        message = scrub(outcome.message) if outcome.verdict is Verdict.ERROR else ""
        exception = re.match(r"(\w+: (?=.))?", message)[0]  # type: ignore[index]
        error = message.removeprefix(exception)
        return Symptom(outcome.verdict, outcome.wrong, error, exception)


def trigger_of(needed: Features) -> Features:
    """The features that name a bug, given those that its smallest case cannot do without."""
    needed -= {F.FLOAT32}
    if any(way <= needed for way in _WAYS_TO_A_PAST):
        needed -= {F.PAST}
    if F.MISUSE in needed:
        # A missing check, whatever the model, or one that a setting of the runtime switches off.
        return closure(needed & {*MISTAKES, *SETTINGS})
    if F.EMPTY in needed:
        # One missing check for an empty axis is reached through many options, each a code path.
        return frozenset(f for f in needed if f in _BASIC or F.EMPTY in closure([f])) - {
            F.STATEFUL,
            F.BIAS,
        }
    telling = needed - INCIDENTAL
    return closure(telling) if telling - _BASIC else needed


def names_a_cause(diagnosis: str) -> bool:
    """Others only describe the output. Two bugs can share those, and one bug can have two."""
    return bool(diagnosis) and not diagnosis.rpartition(JOINT)[2].startswith("output_")


@attrs.frozen(eq=False)
class Signature:
    """All that a lane knows of a bug."""

    stage: str
    symptom: Symptom
    trigger: Features
    gpu_only: bool = False
    via: str = ""
    also: frozenset[Verdict] = frozenset()
    diagnosis: str = ""
    needs_used_model: bool = False  # A first session is right.
    spared_by: Features = frozenset()
    example: Case | None = None  # Its smallest case, and how that fails.
    outcome: Outcome | None = None

    def shows_as(self, symptom: Symptom) -> bool:
        """A bug that corrupts memory, state or a model may also raise, crash or hang."""
        return symptom.continues(self.symptom) or symptom.verdict in self.also

    def has_the_words_of(self, symptom: Symptom) -> bool:
        return bool(symptom.error) and symptom.continues(self.symptom)

    @property
    def cause(self) -> str:
        return self.diagnosis if names_a_cause(self.diagnosis) else ""

    @property
    def shown_features(self) -> Features:
        """Those of its smallest case, for some of which a relative can stand in."""
        return self.trigger.union(features_of(self.example) if self.example else ())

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
