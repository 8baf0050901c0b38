"""A set of features as plain English: "a bidirectional GRU with a dynamic time axis"."""

from seqfuzz.fuzz.text import listed
from seqfuzz.strategies.features import CELLS, FUNCTIONS, F, Features, most_specific, ordered

_ADJECTIVES = {
    **{f: f.value for f in (F.STATEFUL, F.STACKED, F.BIDIRECTIONAL, F.UNBATCHED, F.TRACED)},
    **{f: f.value for f in (F.FLOAT16, F.BFLOAT16, F.FLOAT64, F.INT32, F.INT64, F.INT8)},
    F.REVERSE: "reverse",
    F.BACKWARD: "backward",
    F.WIDE: "wide",
    F.UNROLL: "unrolled",
    F.HALF: "half-precision",
    F.INTEGER: "integer",
    F.BATCH_FIRST: "batch-first",
    F.DYNAMIC_INT8: "dynamically quantised",
    F.ACCUMULATE: "accumulating",
}
_NOUNS = {
    **{cell: cell.upper() for cell in CELLS},
    F.RECURRENT: "recurrent layer",
    F.DELAY: "delay line",
    F.MEMORY: "variable",
}
# A feature that is in none of these tables goes by its own name.
_WITH = {
    **{function: f"a {function} activation" for function in FUNCTIONS},
    F.ELU: "an elu activation",
    F.AFFINE: "an affine activation",
    F.CHAIN: "a second variable",
    F.FEEDFORWARD: "a block without state",
    F.LINEAR_LAYER: "a linear layer",
    F.EMBEDDING: "an embedding",
    F.RESHAPING: "moved axes",
    F.BIAS: "a bias",
    F.INITIAL_STATE: "an initial state",
    F.PROJECTION: "a projection",
    F.LINEAR_BEFORE_RESET: "linear_before_reset=1",
    F.LINEAR_AFTER_RESET: "linear_before_reset=0",
    F.ACTIVATIONS: "other activations",
    F.GIVEN_PARAMETERS: "a given alpha",
    F.DEFAULT_PARAMETERS: "a default alpha",
    F.GATE_ACTIVATIONS: "another gate activation",
    F.SPLIT_ACTIVATIONS: "two candidate activations",
    F.DIRECTIONAL_ACTIVATIONS: "activations that differ by direction",
    F.LENGTHS: "sequence lengths",
    F.MASK: "a mask",
    F.RAGGED: "padded steps",
    F.ZERO_LENGTH: "a row of length 0",
    F.ALL_SHORT: "padding in every row",
    F.HOLES: "holes in its mask",
    F.UNUSUAL_CELL: "an unusual cell scale",
    F.COARSE_CELL: "a coarse cell scale",
    F.FINE_CELL: "a fine cell scale",
    F.EMPTY: "an empty axis",
    F.ZERO_TIME: "zero time steps",
    F.ZERO_BATCH: "a batch of 0",
    F.ZERO_INPUT: "an input size of 0",
    F.ZERO_HIDDEN: "a hidden size of 0",
    F.BATCHED: "several rows",
    F.LONG: "a long sequence",
    F.LARGE_VALUES: "large values",
    F.SEVERAL_INFERS: "several inferences",
    F.QUERY: "its state read",
    F.SET: "its state set",
    F.RESET: "one state reset",
    F.RESET_ALL: "all states reset",
    F.EXTRA_INPUT: "an extra input",
    F.MISSING_INPUT: "a missing input",
    F.MISNAMED_INPUT: "a misnamed input",
    F.WRONG_DTYPE: "an input of the wrong type",
    F.WRONG_SHAPE: "an input of the wrong shape",
    F.WRONG_STATE_SHAPE: "a state of the wrong shape",
    F.REPEAT_PADDING: "padding that repeats the output",
    F.NEGATIVE_PADDING: "a padding value of -1",
    F.SEQUENCE_ONLY: "only its sequence returned",
    F.STATE_ONLY: "only its state returned",
    F.FULL_RANGE: "full-range weights",
    F.DYNAMIC_AXES: "a dynamic axis",
    F.DYNAMIC_TIME: "a dynamic time axis",
    F.DYNAMIC_BATCH: "a dynamic batch",
    F.VARYING_SHAPES: "shapes that vary",
    F.CONSTANT_LENGTHS: "constant lengths",
    F.FED_STATE: "its initial state as an input",
    F.FED_WEIGHTS: "its weights as inputs",
    F.NO_ONEDNN: "oneDNN off",
    F.TF_FUNCTION: "tf.function",
    F.XLA: "XLA",
    F.PREDICT: "predict_on_batch",
    F.CELL_LAYER: "a cell inside RNN()",
    F.CELL_LIST: "a list of cells",
    F.MASKING_LAYER: "a Masking layer",
    F.REFERENCE_KERNELS: "the reference kernels",
}
_VOWEL_SOUNDS = ("a", "e", "i", "o", "u", "LSTM", "RNN")


def in_words(features: Features) -> str:
    noun = next((words for feature, words in _NOUNS.items() if feature in features), "model")
    telling = [f for f in most_specific(features) if f is not F.FLOAT32]
    # The noun is the first of its kind. Any other kind of block is named after it.
    others = [f for f in ordered({*telling, *features.intersection(CELLS)}) if f in _NOUNS]
    subject = " ".join([*(_ADJECTIVES[f] for f in telling if f in _ADJECTIVES), noun])
    parts = [_with_article(_NOUNS[f]) for f in others if _NOUNS[f] != noun]
    parts += [_WITH.get(f, f.value) for f in telling if f not in _ADJECTIVES and f not in _NOUNS]
    return _with_article(subject) + (f" with {listed(parts)}" if parts else "")


def _with_article(words: str) -> str:
    return f"{'an' if words.startswith(_VOWEL_SOUNDS) else 'a'} {words}"
