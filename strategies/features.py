"""The one vocabulary for limits, filters, duplicates and titles.

These are only the names. Each has a `Rule`: in its block's module, or else in `rules/general.py`.
"""

from collections.abc import Iterable
from enum import StrEnum, auto


class Feature(StrEnum):
    """A named trait of a case.

    Features name bugs, declare a route's limits, and narrow a campaign: every case of
    `seqfuzz run --with gru,ragged --without empty,half` has the first two, and neither of the
    others. A route ignores a way of writing or calling a model that its framework lacks.

    A case without any of the runtime settings tells the runtime to compute and cache in float32.
    """

    RECURRENT = auto()  #: A recurrent layer. A model has up to four.
    RNN = auto()  #: A plain RNN layer
    GRU = auto()  #: A GRU layer
    LSTM = auto()  #: An LSTM layer
    MEMORY = auto()  #: A bare variable, of rank 1 to 4. A model has up to three.
    ACCUMULATE = auto()  #: A variable that sums its input
    DELAY = auto()  #: A variable that returns the previous input
    GROW = auto()  #: A variable that appends its input
    CHAIN = auto()  #: Several variables
    FEEDFORWARD = auto()  #: A block without state
    LINEAR_LAYER = auto()  #: A linear layer
    EMBEDDING = auto()  #: An embedding, whose input is an index
    RESHAPING = auto()  #: A block that moves axes
    UNSQUEEZE = auto()  #: An axis is added
    SQUEEZE = auto()  #: An axis is removed
    TRANSPOSE = auto()  #: Axes change places
    NORMALISATION = auto()  #: A norm over the features
    LAYER_NORM = auto()  #: A layer norm
    RMS_NORM = auto()  #: An RMS norm
    RESIDUAL = auto()  #: A shortcut around some blocks

    ATTENTION = auto()  #: Self-attention over a cache, which starts with up to 33 positions
    SEVERAL_HEADS = auto()  #: More heads than one
    GROUPED_HEADS = auto()  #: More heads than groups of keys
    ALIGNED_HEADS = auto()  #: A head size that 8 divides, up to 256
    VALUE_SIZE = auto()  #: Values of another size than the keys
    WINDOW = auto()  #: A sliding window
    NON_CAUSAL = auto()  #: No causal mask
    GIVEN_SCALE = auto()  #: A scale other than the default
    SOFTCAP = auto()  #: A soft cap on the scores
    PROJECTION_BIAS = auto()  #: A bias on queries, keys and values
    QK_NORM = auto()  #: An RMS norm on each query and key
    ROTARY = auto()  #: Rotary embeddings
    INTERLEAVED_ROTARY = auto()  #: They rotate neighbouring pairs
    PARTIAL_ROTARY = auto()  #: They rotate half of each head
    SINKS = auto()  #: One more score in each head's softmax
    SHARED_CACHE = auto()  #: A second layer reads the same cache
    CROSS_ATTENTION = auto()  #: A cache that is given or set, and only read
    CHUNKED = auto()  #: Several steps at once on top of a cache
    BEAMS = auto()  #: An input says which row of the cache each row continues
    REORDERED = auto()  #: That input is not the identity
    ATTENTION_MASK = auto()  #: An input says which tokens are padding
    LEFT_PADDING = auto()  #: Padding before a row's tokens
    RIGHT_PADDING = auto()  #: Padding after them
    IDLE_ROW = auto()  #: A row has only padding in one call
    CONVOLUTION = auto()  #: A causal convolution, whose state is its latest inputs
    DILATED = auto()  #: A dilation above 1
    DEPTHWISE = auto()  #: One group for each channel
    SILU = auto()  #: SiLU follows the convolution
    STRIDES = auto()  #: A stride above 1
    STATE_SPACE = auto()  #: A diagonal linear scan
    SELECTIVE_SCAN = auto()  #: A scan whose step, input and readout vary, as in Mamba
    LINEAR_ATTENTION = auto()  #: Its state is a matrix of keys by values
    GATED = auto()  #: That matrix decays by head
    KEY_GATES = auto()  #: It decays by key
    DELTA_RULE = auto()  #: It is corrected before it is added to
    MIXED = auto()  #: Attention, a convolution or a scan, beside another block over time

    STACKED = auto()  #: Several recurrent layers
    BACKWARD = auto()  #: A backward pass
    REVERSE = auto()  #: It is the only pass
    BIDIRECTIONAL = auto()  #: It runs beside the forward one
    BIAS = auto()  #: Biases
    INITIAL_STATE = auto()  #: A given initial state, or a variable with an initialiser
    PROJECTION = auto()  #: An LSTM projects its output
    PEEPHOLES = auto()  #: An LSTM's gates see its cell
    CLIP = auto()  #: The gates' inputs are clipped
    INPUT_FORGET = auto()  #: An LSTM's input and forget gates are coupled
    LINEAR_BEFORE_RESET = auto()  #: A GRU with ONNX's `linear_before_reset` 1
    LINEAR_AFTER_RESET = auto()  #: The same with 0
    PRUNED = auto()  #: A gate's input or recurrent matrix is all zeros

    ACTIVATIONS = auto()  #: Another function in place of a default one
    TANH = auto()  #: tanh(x)
    SIGMOID = auto()  #: 1 / (1 + exp(-x))
    RELU = auto()  #: max(x, 0)
    LINEAR = auto()  #: x itself
    SOFTSIGN = auto()  #: x / (1 + abs(x))
    SOFTPLUS = auto()  #: log(1 + exp(x))
    ELU = auto()  #: alpha (exp(x) - 1) below 0
    LEAKY_RELU = auto()  #: alpha x below 0
    THRESHOLDED_RELU = auto()  #: 0 below alpha
    HARD_SIGMOID = auto()  #: alpha x + beta, clipped to 0..1
    AFFINE = auto()  #: alpha x + beta
    SCALED_TANH = auto()  #: alpha tanh(beta x)
    GIVEN_PARAMETERS = auto()  #: Alpha and beta are written out
    DEFAULT_PARAMETERS = auto()  #: They are left out
    GATE_ACTIVATIONS = auto()  #: Gates with another function than sigmoid
    SPLIT_ACTIVATIONS = auto()  #: An LSTM's candidate and output activations differ
    DIRECTIONAL_ACTIVATIONS = auto()  #: Other activations backward than forward

    PADDING = auto()  #: An input says which steps count
    LENGTHS = auto()  #: It is each row's length
    MASK = auto()  #: It is a flag for each step
    RAGGED = auto()  #: A step does not count
    ZERO_LENGTH = auto()  #: A row has none that does
    ALL_SHORT = auto()  #: Every row has one that does not
    HOLES = auto()  #: One comes before a step that does

    FLOAT32 = auto()  #: The model's type
    HALF = auto()  #: A type of 16 bits
    FLOAT16 = auto()  #: The model's type
    BFLOAT16 = auto()  #: The model's type
    FLOAT64 = auto()  #: The model's type
    INTEGER = auto()  #: A bare variable holds integers
    INT32 = auto()  #: Their type
    INT64 = auto()  #: Their type
    INT8 = auto()  #: A full-integer LSTM, with drawn scales and zero points
    UNUSUAL_CELL = auto()  #: Its cell has an unusual scale
    COARSE_CELL = auto()  #: Above 2^-9
    FINE_CELL = auto()  #: Below 2^-15

    EMPTY = auto()  #: A size of 0. A runtime may refuse it with an exception.
    ZERO_TIME = auto()  #: No time steps
    ZERO_BATCH = auto()  #: No rows
    ZERO_INPUT = auto()  #: No input features
    ZERO_HIDDEN = auto()  #: No units
    BATCHED = auto()  #: A batch above 1, mostly up to 5
    LONG = auto()  #: 12 to 128 time steps, where most cases have up to 6
    WIDE = auto()  #: Another size of 15 or more, where most are up to 10
    LARGE_VALUES = auto()  #: A value of magnitude 8 or more

    SEVERAL_INFERS = auto()  #: Several inferences. A script has up to 28 steps.
    MANY_INFERS = auto()  #: 30 or more, in a script that decodes for up to 72 steps
    PAST = auto()  #: An inference starts from a state that was given, set or left
    QUERY = auto()  #: The state is read. Some scripts never do, since that can hide a bug.
    SET = auto()  #: A state is written
    ANY_RESET = auto()  #: A reset
    RESET = auto()  #: Of one state
    RESET_ALL = auto()  #: Of all states
    TRIM = auto()  #: The last positions are taken back from each cache
    CHANGING_BATCH = auto()  #: Another batch size on the same request
    NEW_BATCH = auto()  #: After a reset
    FORKED = auto()  #: Through the beams
    MISUSE = auto()  #: A wrong call, which must raise and change nothing
    EXTRA_INPUT = auto()  #: It has an input too many
    MISSING_INPUT = auto()  #: It lacks an input
    MISNAMED_INPUT = auto()  #: An input has another name
    WRONG_DTYPE = auto()  #: Or type. A runtime that documents converting it may do so.
    WRONG_SHAPE = auto()  #: Or shape
    WRONG_STATE_SHAPE = auto()  #: A state has another shape

    STATEFUL = auto()  #: Each inference starts from the state that the last one left
    REPEAT_PADDING = auto()  #: A padded step repeats the previous output, and is not 0
    NEGATIVE_PADDING = auto()  #: A padded step outputs -1
    PADDED_QUERIES = auto()  #: Attention's padded outputs count, and are 0 without a key
    SEQUENCE_ONLY = auto()  #: The model returns only `y`
    STATE_ONLY = auto()  #: It returns only its final states
    WITHOUT_H = auto()  #: An LSTM does not return h
    WITHOUT_C = auto()  #: An LSTM does not return c
    AUTOCAST = auto()  #: torch computes in bfloat16
    DYNAMIC_INT8 = auto()  #: Each product is quantised as it runs
    FULL_RANGE = auto()  #: `reduce_range=False`, which may saturate. Only under `--with`.
    DYNAMIC_AXES = auto()  #: An axis has no declared size
    DYNAMIC_TIME = auto()  #: That of time
    DYNAMIC_BATCH = auto()  #: That of the batch
    VARYING_SHAPES = auto()  #: Inferences differ in shape
    BATCH_FIRST = auto()  #: `batch_first=True` or `layout=1`. Keras and OpenVINO always are.
    UNBATCHED = auto()  #: torch's input and states have no batch axis
    CONSTANT_LENGTHS = auto()  #: Lengths are a constant
    FED_STATE = auto()  #: The initial state is an input
    FED_WEIGHTS = auto()  #: The weights are inputs
    COMPILED_MODEL = auto()  #: Calls go to OpenVINO's `CompiledModel`, not to a request
    NO_ONEDNN = auto()  #: torch's oneDNN is off
    TRACED = auto()  #: A Keras model is not called eagerly
    TF_FUNCTION = auto()  #: But through `tf.function`
    XLA = auto()  #: With XLA
    PREDICT = auto()  #: By `predict_on_batch`
    UNROLL = auto()  #: Keras's `unroll=True`
    CELL_LAYER = auto()  #: A Keras layer is written as `RNN(LSTMCell(...))`
    CELL_LIST = auto()  #: All layers are one `RNN([...])`
    MASKING_LAYER = auto()  #: The mask comes from Keras's `Masking` layer
    REFERENCE_KERNELS = auto()  #: LiteRT's reference kernels, without XNNPACK
    STANDARD_LSTM = auto()  #: RETURNN's `standardlstm`, in place of `vanillalstm`
    TIMELINE = auto()  #: `TfRunner` saves timelines in the run folder. Only under `--with`.
    LOOPED = auto()  #: A layer is a cell in a loop
    SCAN = auto()  #: In a `Scan` or a `TensorIterator`
    LOOP = auto()  #: In a `Loop`, which in torch is Python's
    EXPLICIT_MASK = auto()  #: The causal mask and the window are a tensor
    BOOLEAN_MASK = auto()  #: Of booleans
    ADDITIVE_MASK = auto()  #: Of numbers to add
    ROW_MASKS = auto()  #: OpenVINO's mask has a row for each sequence
    FLAT_HEADS = auto()  #: ONNX's `Attention` gets 3D inputs
    GROUP_QUERY = auto()  #: com.microsoft's `GroupQueryAttention`
    FUSED_CONVOLUTION = auto()  #: Its `CausalConvWithState`
    MULTI_HEAD = auto()  #: Its `MultiHeadAttention`
    PACKED_QKV = auto()  #: One input holds queries, keys and values
    WRITTEN_DEFAULTS = auto()  #: Attributes are written out where they have their default
    PLAIN_ROTARY = auto()  #: Plain operators in place of ONNX's `RotaryEmbedding`
    CONTRIB_ROTARY = auto()  #: com.microsoft's `RotaryEmbedding`
    GIVEN_POSITIONS = auto()  #: A position for each token, and not one offset
    FUSED_LINEAR_ATTENTION = auto()  #: com.microsoft's `LinearAttention`
    GATED_DELTA_NET = auto()  #: Its `GatedDeltaNet`
    STANDARD_OPERATOR = auto()  #: ONNX's own operator for either, or for a convolution
    FIXED_CACHE = auto()  #: The cache has one size
    PREALLOCATED = auto()  #: It is filled from the front
    RING_CACHE = auto()  #: It is overwritten in a circle
    SLIDING_CACHE = auto()  #: It is shifted
    SHARED_BUFFER = auto()  #: Past and present are bound to one buffer
    SHORT_MASK = auto()  #: The mask ends before a preallocated cache does
    CACHE_INDIRECTION = auto()  #: Beams are a table of rows, and the cache stays in place
    INT8_CACHE = auto()  #: `GroupQueryAttention` stores int8
    GENERATED = auto()  #: A call's first token comes from GenAI's `generate_next_token`
    FED_INITIALISER = auto()  #: An OpenVINO variable's initialiser is an input
    COMPUTED_INITIALISER = auto()  #: It is computed from one
    INFERRED_SIZE = auto()  #: ONNX's attribute `hidden_size` is left out
    DROPOUT = auto()  #: The layers have dropout, which inference ignores
    STRIDED_INPUT = auto()  #: The input is in Fortran order
    SHARED_INPUTS = auto()  #: OpenVINO's `share_inputs=True`
    IN_PLACE = auto()  #: A torch module writes the next state into its inputs
    IN_BUFFERS = auto()  #: It keeps its state in buffers
    THROUGH_VIEWS = auto()  #: It writes them through a view
    ATTENTION_LAYER = auto()  #: Attention is torch's or Keras's multi-head layer
    WITH_SCORES = auto()  #: That layer returns its scores, and so takes another path
    RELOADED = auto()  #: The model is saved, and loaded again
    DECOMPOSED = auto()  #: `run_decompositions()` follows `torch.export`
    XNNPACK = auto()  #: ExecuTorch's XNNPACK delegate, in place of its portable kernels

    LOWER_PRECISION = auto()  #: OpenVINO's `INFERENCE_PRECISION_HINT` is not f32
    DEFAULT_PRECISION = auto()  #: It is left alone: bfloat16, if the processor has that
    BFLOAT16_INFERENCE = auto()  #: It is bf16
    FLOAT16_INFERENCE = auto()  #: It is f16
    QUANTISED_CACHE = auto()  #: OpenVINO's `KV_CACHE_PRECISION` is an integer type
    DEFAULT_CACHE = auto()  #: It is left alone, which is u8
    U8_CACHE = auto()  #: It is u8
    U4_CACHE = auto()  #: It is u4
    CACHE_GROUPS = auto()  #: Keys and values are quantised in groups smaller than a head
    HALF_CACHE = auto()  #: The cache has a type of 16 bits
    ONE_THREAD = auto()  #: OpenVINO has one thread
    MORE_THREADS = auto()  #: OpenVINO or ONNX Runtime has four
    UNOPTIMISED = auto()  #: ONNX Runtime's graph optimisations are off
    OWN_SETTINGS = auto()  #: The case has settings from `--setting`

    METAMORPHIC = auto()  #: The script runs again in another way, and must give the same
    STREAMING = auto()  #: As a long chunk and up to three single steps
    FRESH_RESET = auto()  #: In a session that was used and then reset
    SET_QUERIED = auto()  #: After each inference, the state is set to what it reads
    SNAPSHOT = auto()  #: The state is saved, other input runs, and it is restored
    TWO_REQUESTS = auto()  #: Beside a second request on other input
    INTERLEAVED = auto()  #: In turns with it
    THREADS = auto()  #: While it runs in another thread
    ASYNCHRONOUS = auto()  #: The same, through `run_async` or `start_async`
    INDEPENDENT_ROWS = auto()  #: With NaN in two of every three rows
    NAN_PADDING = auto()  #: With NaN in every padded step
    REPEATED = auto()  #: On a model that is loaded anew
    INPUTS_KEPT = auto()  #: The arrays that it was given must be as they were
    RESULTS_KEPT = auto()  #: So must those that it returned


F = Feature
Features = frozenset[Feature]


# Each names a metamorphic oracle, which runs the script a second time. The plainest come first.
RELATIONS = (
    *(F.INPUTS_KEPT, F.RESULTS_KEPT, F.REPEATED, F.INTERLEAVED, F.FRESH_RESET, F.SET_QUERIED),
    *(F.SNAPSHOT, F.STREAMING, F.NAN_PADDING, F.INDEPENDENT_ROWS, F.THREADS, F.ASYNCHRONOUS),
)


CELLS = (F.RNN, F.GRU, F.LSTM)
FUNCTIONS = (
    *(F.TANH, F.SIGMOID, F.RELU, F.LINEAR, F.SOFTSIGN, F.SOFTPLUS, F.ELU, F.LEAKY_RELU),
    *(F.THRESHOLDED_RELU, F.HARD_SIGMOID, F.AFFINE, F.SCALED_TANH),
)
MISTAKES = (
    *(F.EXTRA_INPUT, F.MISSING_INPUT, F.MISNAMED_INPUT),
    *(F.WRONG_DTYPE, F.WRONG_SHAPE, F.WRONG_STATE_SHAPE),
)


_POSITIONS = {feature: position for position, feature in enumerate(Feature)}


_FIRST_OF_TOPICS = {
    "Blocks": F.RECURRENT,
    "Attention": F.ATTENTION,
    "Convolutions and scans": F.CONVOLUTION,
    "Recurrent layers": F.STACKED,
    "Padding, types and sizes": F.PADDING,
    "Calls": F.SEVERAL_INFERS,
    "Interfaces": F.STATEFUL,
    "Operators and caches": F.LOOPED,
    "State, inputs and export": F.FED_INITIALISER,
    "Runtime settings": F.LOWER_PRECISION,
    "Self-consistency": F.METAMORPHIC,
}
_STARTS = [_POSITIONS[first] for first in _FIRST_OF_TOPICS.values()]
TOPICS = {
    topic: tuple(Feature)[start:end]
    for topic, start, end in zip(_FIRST_OF_TOPICS, _STARTS, [*_STARTS[1:], None], strict=True)
}


def ordered(features: Iterable[Feature]) -> tuple[Feature, ...]:
    """Sort as declared: the model first, then its data, its script and its options."""
    return tuple(sorted(frozenset(features), key=_POSITIONS.__getitem__))
