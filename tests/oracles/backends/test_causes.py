"""Which lines of an exception are kept. The texts are the runtimes' own, with parts left out."""

import pytest

from seqfuzz.fuzz.replay.rerun import Bug, bug_in
from seqfuzz.fuzz.store.corpus import BUNDLED, Index
from seqfuzz.fuzz.store.signature import Symptom
from seqfuzz.oracles.backends.routes import ROUTES
from seqfuzz.oracles.differential import root_cause
from seqfuzz.oracles.verdict import Outcome, Verdict
from tests.support import entry_of

CHECK = "Check 'in_t_range<ET>(value)' failed at src/core/src/op/constant.cpp:189:"
LAYER = 'Exception encountered when calling layer "gru" (type GRU).'
DIFFER = "scan body function carry input and carry output must have equal types, but they differ:"
STRUCTURE = "must have the same pytree structure, but they differ:"  # That is the cause.
UNDECLARED = "Model references undeclared parameters: opset1::Parameter i_6 () -> (i64[])"
SECOND = "opset1::Parameter i_24 () -> (i64[])"
LAYOUT = "Memory layout: f32:bfyx:1x1x2:nopad"


def error(message):
    return Outcome(Verdict.ERROR, message=message)


def kept(route, position, text):
    return root_cause(f"Error: {text}", ROUTES[route].stages[position])


@pytest.mark.parametrize(
    ("route", "position", "text", "earlier_cut", "cause"),
    [
        ("openvino", 0, f"{CHECK}\n-inf is out of range\n", CHECK, "-inf is out of range"),
        ("keras/ov-convert/openvino", 1, f"{CHECK}\nIn 'a':\nNo room\nOr so", CHECK, "No room"),
        ("tf-keras", 0, f"{LAYER}\n\nBad shape\n\nCall arguments:\n  • x", LAYER, "Bad shape"),
        (
            "tf-keras",
            -1,
            'in user code:\n\n    File "a", line 6\n        f(x)\n\n    TypeError: Bad type\n',
            "in user code:",
            "Bad type",
        ),
        (
            "keras-jax",
            -1,
            f"\x1b[1m{DIFFER}\n\nThe carry h is f16, so the dtypes do not match.\n\nRevise\x1b[0m",
            DIFFER,
            "the dtypes do not match",
        ),
        (
            "torch/jit-script",
            1,
            "\nNo attribute.:\n  File 'a'\n    # b\n    if c.dtype:\n       ~~~ <--- HERE\n    d\n",
            "No attribute.:",
            "if c.dtype:",
        ),
        (
            "torch/onnx-dynamo/onnxruntime",
            1,
            "Next steps:\n- Debug\n<class 'ValueError'>: Conflicts:\n- It is static\n\n(Refer)",
            "Conflicts:",
            "- It is static",
        ),
        ("openvino", -1, f"{CHECK}\n{UNDECLARED}\n{SECOND}\n\n", SECOND, UNDECLARED),
        (
            "openvino",
            -1,
            f"{CHECK}\n[GPU] Unexpected layout for x node!\nNode layout: f32\n{LAYOUT}\n",
            LAYOUT,
            "[GPU] Unexpected layout",
        ),
    ],
)
def test_an_error_keeps_its_cause_and_matches_an_entry_that_lacks_it(
    route, position, text, earlier_cut, cause
):
    message = kept(route, position, text)
    assert set(message.removeprefix("Error: ").split(" | ")) == {earlier_cut, cause}
    assert bug_in(entry_of(failure=error(f"Error: {earlier_cut}")), error(message)) is Bug.PRESENT


@pytest.mark.parametrize("rest", ["", "\n", "\n  File 'a', line 1\n", "\n\nArguments:\n  • x"])
def test_a_colon_that_no_cause_follows_adds_nothing(rest):
    assert kept("torch", -1, f"Bad name:{rest}") == "Error: Bad name:"


def test_the_cause_is_the_same_for_one_state_and_for_several():
    one = "The input carry h has type float16[1,1], so the dtypes do not match."
    two = "  * the input carry c[0] has type bfloat16[2,3], so the dtypes do not match;\n" * 2
    assert len({kept("keras-jax", -1, f"{DIFFER}\n\n{how}\n\nRevise") for how in (one, two)}) == 1
    for how in ("It is a list, so their Python types differ.", "It is 2, so the lengths differ."):
        assert kept("keras-jax", -1, f"{STRUCTURE}\n\n{how}") == f"Error: {STRUCTURE}"


def test_another_cause_or_a_longer_line_is_another_error():
    stored, other, longer, cut = (
        Symptom.of(error(f"Error: {text}")) for text in ("a: | b", "a: | c", "a: b", "a:")
    )
    assert stored.continues(stored) and stored.continues(cut)
    assert not (other.continues(stored) or longer.continues(cut) or cut.continues(stored))


def test_no_shipped_error_ends_before_its_cause():
    failures = (fields["failure"] for fields in Index(BUNDLED).fields.values())
    messages = [failure["message"] for failure in failures if failure["verdict"] == "error"]
    cut = [message for message in messages if message.endswith(":") and " | " not in message]
    assert messages and all(message.endswith(STRUCTURE) for message in cut)
