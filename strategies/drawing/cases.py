"""Drawing a whole case from a series of choices, and making those choices from a key."""

import contextlib
import hashlib
from collections.abc import Iterator

import attrs

from seqfuzz.strategies.data.case import Case
from seqfuzz.strategies.data.refit import refit_to_model
from seqfuzz.strategies.data.script import Infer
from seqfuzz.strategies.data.traits import features_of
from seqfuzz.strategies.data.validate import is_valid
from seqfuzz.strategies.drawing.choices import choose_features
from seqfuzz.strategies.drawing.models import draw_model
from seqfuzz.strategies.drawing.recurrent_blocks import prune
from seqfuzz.strategies.drawing.scripts import draw_script
from seqfuzz.strategies.drawing.swarm import Choose, Rejected, Swarm
from seqfuzz.strategies.drawing.tensors import Values
from seqfuzz.strategies.editing import edits
from seqfuzz.strategies.features import OPTIONS, F, Features, ordered
from seqfuzz.strategies.rules.scope import Scope

ATTEMPTS = 5000
PROBE_ATTEMPTS = 250  # A scope in which these find no case is too narrow to fuzz.
_BYTES_PER_CASE = 2048
_SCRIPT_ATTEMPTS = 20
_OF_INPUTS = frozenset({F.PADDING, F.LENGTHS, F.BEAMS})


def draw_case(choose: Choose, scope: Scope) -> Case:
    swarm = Swarm(choose, scope)
    dtype = choose_features(swarm)
    values = Values(swarm, dtype)
    case = Case(draw_model(swarm, values, dtype), (), swarm.chosen & OPTIONS)
    case = refit_to_model(attrs.evolve(case, script=tuple(draw_script(swarm, values, case))))
    if F.RECURRENT in swarm.chosen and swarm.wants(F.PRUNED, 0.05):
        case = edits.of_sides(lambda side: prune(side, values))(case)
    # Some features arise by chance, such as a large value in a normal distribution.
    if not scope.contains(features_of(case)):
        raise Rejected
    return case


def draw_other_script(choose: Choose, scope: Scope, case: Case) -> Case:
    """The same model with the same inputs and options, so that it need not be compiled again."""
    swarm = Swarm(choose, scope)
    for feature in ordered(features_of(case) & _OF_INPUTS):
        swarm.take(feature)
    script = tuple(draw_script(swarm, Values(swarm, case.model.dtype), case))
    if scope.costly and case.infers:  # A converter takes the first inference for its example.
        first = next(index for index, step in enumerate(script) if isinstance(step, Infer))
        script = (*script[:first], case.infers[0], *script[first + 1 :])
    other = refit_to_model(attrs.evolve(case, script=script))
    if other.options != case.options or not scope.contains(features_of(other)):
        raise Rejected
    if not is_valid(other):
        raise Rejected
    return other


def hashed(key: str, attempt: int) -> bytes:
    return hashlib.shake_256(f"{key}/{attempt}".encode()).digest(_BYTES_PER_CASE)


def choices_in(entropy: bytes) -> Choose:
    """The choices that Hypothesis's `fuzz_one_input` reads in these bytes.

    Its engine also records each choice, for a shrinker that a campaign does not use. That costs
    more than ONNX Runtime takes to run the case.
    """
    position = 0

    def choose(largest: int) -> int:
        nonlocal position
        bits = largest.bit_length()
        size, mask = (bits + 7) // 8, (1 << bits) - 1
        while (position := position + size) <= len(entropy):
            if (value := int.from_bytes(entropy[position - size : position]) & mask) <= largest:
                return value
        raise Rejected

    return choose


@attrs.frozen
class CaseSource:
    """A case depends on its key alone, so any process draws the same one."""

    scope: Scope

    def draw(self, key: str, attempts: int = ATTEMPTS, aim: Features = frozenset()) -> Case | None:
        """Return the case for `key` that has the features `aim`, or None if there seems none."""
        scope = attrs.evolve(self.scope, required=self.scope.required | aim) if aim else self.scope
        for attempt in range(attempts):
            try:
                return draw_case(choices_in(hashed(key, attempt)), scope)
            except Rejected:
                continue
        return None

    def other_scripts(self, key: str, case: Case, count: int) -> Iterator[Case]:
        """Up to `count` further cases of the same model."""
        for number in range(count):
            for attempt in range(_SCRIPT_ATTEMPTS):
                with contextlib.suppress(Rejected):
                    choose = choices_in(hashed(f"{key}/script {number}", attempt))
                    yield draw_other_script(choose, self.scope, case)
                    break
