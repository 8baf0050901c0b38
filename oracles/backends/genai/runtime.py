"""onnxruntime-genai's `Generator`. An inference appends its tokens, or generates the first."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from seqfuzz.oracles.backends.genai.builder import GenaiBuilder
from seqfuzz.oracles.reference.interpreter import Tensors
from seqfuzz.oracles.stages.builder import Builder, call
from seqfuzz.oracles.stages.runtime import Runtime
from seqfuzz.oracles.stages.stage import Device, Stage, lacks, lacks_together
from seqfuzz.strategies.blocks.attention import Attention
from seqfuzz.strategies.features import F

if TYPE_CHECKING:
    import json
    import tempfile

    import numpy as np
    import onnxruntime_genai as og


def load(model: Any, config: dict[str, Any]) -> Any:
    og.disable_telemetry_events()
    with tempfile.TemporaryDirectory() as folder:
        with open(folder + "/model.onnx", "wb") as file:
            file.write(model.SerializeToString())
        with open(folder + "/genai_config.json", "w") as text:
            json.dump(config, text)
        return og.Model(folder)


class Session:
    def __init__(self, loaded: Any, width: int, padding: int, generates: bool) -> None:
        self.loaded, self.width, self.padding, self.generates = loaded, width, padding, generates
        self.generator: Any = None
        self.rows = self.length = 0
        self.logits: Any = None  # Of the last call, unless the sequence has changed since.

    def infer(self, feeds: Tensors) -> Tensors:
        is_token = feeds.get("attention_mask", np.ones(feeds["x"].T.shape)) != 0
        tokens = np.where(is_token, feeds["x"].T, self.padding).astype(np.int32, order="C")
        if len(tokens) > 32 or (len(tokens) == 1 and not is_token.all()):
            raise NotImplementedError("it takes up to 32 prompts, and pads only if it has several")
        if len(tokens) != self.rows:
            parameters = og.GeneratorParams(self.loaded)
            parameters.set_search_options(batch_size=len(tokens))
            self.generator, self.rows = og.Generator(self.loaded, parameters), len(tokens)
        self.length += tokens.shape[1]
        if self.logits is not None and (self.generates or self.rows > 1):
            # These logits leave the greedy search no other token to choose.
            chosen = np.arange(self.logits.shape[-1]) == tokens[:, :1, None]
            self.generator.set_logits(chosen.astype(np.float32))
            self.generator.generate_next_token()
            tokens = tokens[:, 1:]
        if tokens.size:
            self.generator.append_tokens(tokens)
        self.logits = self.generator.get_logits()
        # For a padded row those are its last token's, and the script asks for the last step's.
        last = np.where(
            is_token[:, -1:], self.logits[:, 0], self.generator.get_output("logits")[:, -1]
        )
        return {"y": last[:, : self.width]}

    def rewind(self, count: int) -> None:
        self.length, self.logits = self.length - count, None
        self.generator.rewind_to(self.length)

    def reset_all(self) -> None:
        if self.length:
            self.rewind(self.length)


def open_session(builder: Builder, _: Device) -> str:
    assert isinstance(builder, GenaiBuilder)
    [block], padding = builder.case.model.of_kind(Attention), builder.case.model.vocabulary
    decoder = {
        "filename": "model.onnx",
        "session_options": {"intra_op_num_threads": 1, "log_severity_level": 4},
        "head_size": block.key_size,
        "hidden_size": block.heads * block.key_size,
        "num_attention_heads": block.heads,
        "num_key_value_heads": block.groups,
        "num_hidden_layers": 1,
        "inputs": {"past_key_names": "key%d", "past_value_names": "value%d"},
        "outputs": {"present_key_names": "key%d_out", "present_value_names": "value%d_out"},
    }
    length = builder.room + 1  # It stops at the greatest length, before it has run that token.
    model = {"type": "llama", "vocab_size": builder.vocabulary, "context_length": length}
    tokens = {"bos_token_id": 0, "pad_token_id": padding, "eos_token_id": padding + 1}
    search = {"max_length": length, "past_present_share_buffer": builder.has(F.PREALLOCATED)}
    config = {"model": {**model, **tokens, "decoder": decoder}, "search": search}
    return f"loaded = {call('load', 'model', config)}\n{another_session(builder)}"


def another_session(builder: Builder) -> str:
    assert isinstance(builder, GenaiBuilder)
    sizes = (builder.width, builder.case.model.vocabulary)
    return f"session = {call('Session', 'loaded', *sizes, generates=builder.has(F.GENERATED))}"


_ONCE = "a batch takes one prompt, and then a token for each row at a time"
RUNTIME = Runtime(
    Stage(
        "onnxruntime-genai",
        modules=("onnxruntime", "onnxruntime_genai"),
        sources=(__file__,),
        needs=(F.ATTENTION, F.ALIGNED_HEADS, F.EMBEDDING, F.STATEFUL),
        limits=(
            *lacks("seqfuzz reads its logits as float32", F.HALF, F.FLOAT64),
            *lacks(
                "its configuration describes one kind of layer", F.MIXED, F.MEMORY, F.VALUE_SIZE
            ),
            *lacks("its cache is its own", F.INITIAL_STATE, F.QUERY, F.SET, F.RESET, F.BEAMS),
            *lacks(
                "GroupQueryAttention is causal here, and pads on the right",
                *(F.NON_CAUSAL, F.SHARED_CACHE, F.LEFT_PADDING, F.IDLE_ROW, F.PADDED_QUERIES),
            ),
            *lacks("its logits have the batch first and the vocabulary last", F.RESHAPING),
            *lacks(
                "it returns one step, so chunks cannot be joined", F.STREAMING, F.INDEPENDENT_ROWS
            ),
            *lacks_together("padding is a token of its own", F.ATTENTION_MASK, F.RESIDUAL),
            *lacks_together(_ONCE, F.BATCHED, F.CHUNKED),
            *lacks_together(_ONCE, F.ATTENTION_MASK, F.CHUNKED),
            *lacks_together(_ONCE, F.BATCHED, F.METAMORPHIC),
            *lacks_together("a batch can only be rewound to its start", F.BATCHED, F.TRIM),
        ),
        switches=(F.PREALLOCATED, F.GENERATED),
        environment=(("ORT_DISABLE_TELEMETRY", "1"),),
        cpu_only=True,
    ),
    open=open_session,
    another=another_session,
    holds_state=True,
    wraps="onnxruntime",
)
