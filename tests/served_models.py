"""Models with the interfaces that exporters give them, and artifacts that are made from them."""

import numpy as np
import onnx
from onnx import numpy_helper


def parsed(path, text, opset, **shapes):
    """With random weights of those shapes."""
    head = f'<ir_version: 11, opset_import: ["": {opset}, "com.microsoft": 1]>'
    model, random = onnx.parser.parse_model(head + text), np.random.default_rng(0)
    for name, shape in shapes.items():
        values = random.normal(0, 0.5, shape).astype(np.float32)
        model.graph.initializer.append(numpy_helper.from_array(values, name))
    onnx.save(model, path)
    return path


def grouped_queries(path):
    """Its mask only gives the rows' lengths."""
    cache = "float[batch, 1, past_length, 16]"
    text = f"""g (int64[batch, steps] input_ids, int64[batch, total_length] attention_mask,
                  {cache} past_key, {cache} past_value)
        => (float[batch, steps, 32] y, float[?, 1, ?, 16] present_key,
            float[?, 1, ?, 16] present_value) <int64 one = {{1}}, int64[1] along = {{1}}> {{
        packed = Gather(words, input_ids)
        counted = ReduceSum<keepdims = 0>(attention_mask, along)
        last = Sub(counted, one)
        lengths = Cast<to = 6>(last)
        shape = Shape(attention_mask)
        width = Gather(shape, one)
        total = Cast<to = 6>(width)
        y, present_key, present_value = com.microsoft.GroupQueryAttention<
            num_heads = 2, kv_num_heads = 1, local_window_size = 3
        >(packed, "", "", past_key, past_value, lengths, total)}}"""
    return parsed(path, text, 21, words=(30, 64))


def preallocated(path):
    """Only its operators say what its two integers are."""
    cache = "float[batch, 1, 48, 4]"
    text = f"""g (float[batch, 1, time, 4] x, {cache} cache, int64[batch] a, int64[batch] b)
        => (float[batch, 1, time, 4] y, {cache} updated_cache) {{
        updated_cache = TensorScatter(cache, x, a)
        y = Attention<is_causal = 1>(x, updated_cache, updated_cache, "", "", "", b)}}"""
    return parsed(path, text, 24)


def with_a_counter(path):
    text = """g (float[1, 4] x, int64[1] offset) => (float[1, 4] y, int64[1] moved)
        <int64[1] one = {1}> {
        place = Gather(places, offset) y = Add(x, place) moved = Add(offset, one)}"""
    return parsed(path, text, 17, places=(20, 4))


def merged(path):
    """The first call works out a cache from the encoder's output, and later ones return none."""
    outputs = "(float[?, ?, 8] {0}_used, float[?, ?, 8] {0}_kept)"
    text = f"""g (int64[batch, steps] input_ids, float[batch, frames, 8] encoder_hidden_states,
                  float[batch, before, 8] past_own, float[batch, heard, 8] past_cross,
                  bool[1] use_cache_branch)
        => (float[batch, steps, 8] y, float[?, ?, 8] present_own, float[?, ?, 8] present_cross) {{
        x = Gather(words, input_ids)
        present_own = Concat<axis = 1>(past_own, x)
        cross, present_cross = If(use_cache_branch) <
            then_branch = later () => {outputs.format("later")} {{
                later_used = Identity(past_cross)
                later_kept = Constant<value = float[0, 1, 8] {{}}>()}},
            else_branch = first () => {outputs.format("first")} {{
                first_used = MatMul(encoder_hidden_states, K)
                first_kept = Identity(first_used)}}>
        keys = Transpose<perm = [0, 2, 1]>(cross)
        scores = MatMul(x, keys)
        shares = Softmax(scores)
        y = MatMul(shares, cross)}}"""
    return parsed(path, text, 17, words=(30, 8), K=(8, 8))


# The same function, given the encoder's output each time.
def unmerged(path):
    text = """g (int64[b, t] tokens, float[b, f, 8] encoder_hidden_states, float[b, p, 8] past)
        => (float[b, t, 8] result, float[?, ?, 8] present) {
        x = Gather(words, tokens) present = Concat<axis = 1>(past, x)
        cross = MatMul(encoder_hidden_states, K) keys = Transpose<perm = [0, 2, 1]>(cross)
        scores = MatMul(x, keys) shares = Softmax(scores) result = MatMul(shares, cross)}"""
    return parsed(path, text, 17, words=(30, 8), K=(8, 8))


# Makes NAME.xml from source.onnx, which is `models.decoder`, for each kind of artifact.
STATEFUL_IRS = """
import numpy as np, openvino as ov
from openvino import opset13 as ops
from openvino.op.util import Variable, VariableInfo

def rewire(output, change):
    readers = output.get_target_inputs()
    changed = change(output).output(0)
    for reader in readers:
        reader.replace_source_output(changed)

def in_int8(weights, axis):
    values = weights.get_node().data
    scale = abs(values).max(axis, keepdims=True) / 127
    stored = ops.constant(np.rint(values / scale).astype("i1"))
    return ops.multiply(ops.convert(stored, "f32"), scale)

def stateful(name):
    model, sinks = ov.Core().read_model("source.onnx"), []
    ids, mask, positions, *pasts = model.get_parameters()
    beams = ops.parameter([-1], np.int32, name="beam_idx")
    beams.output(0).set_names({"beam_idx"})
    rows = ops.gather(ops.shape_of(ids), np.int64([0]), np.int64(0))
    empty = ops.broadcast(np.float32(0), ops.concat([rows, np.int64([0, 8])], 0))
    matrices = {n.friendly_name: n.output(0) for n in model.get_ops()}
    for past, present, stem in zip(pasts, model.get_results()[1:], ("kept_keys", "kept_values")):
        info = VariableInfo()
        info.data_shape, info.data_type = ov.PartialShape([-1, -1, 8]), ov.Type.f32
        info.variable_id = stem
        read = ops.read_value(empty, variable := Variable(info))
        skips = "unordered" in name and stem == "kept_values"
        rewire(past.output(0), lambda _: read if skips else ops.gather(read, beams, np.int64(0)))
        sinks.append(ops.assign(present.input_value(0).get_node(), variable))
    if "unmasked" in name:
        rewire(mask.output(0), lambda x: ops.maximum(x, np.int64(1)))
    if "short" in name:
        rewire(positions.output(0), lambda x: ops.minimum(x, np.int64(70)))
    if "zeroed" in name:
        rewire(matrices.pop("V"), lambda x: ops.multiply(x, np.float32(0)))
    for stem in ("words", "K", "V", "head") if "int8" in name else ():
        if stem in matrices:
            rewire(matrices[stem], lambda weights: in_int8(weights, int(stem == "words")))
    made = ov.Model(model.get_results()[:1], sinks, [ids, mask, positions, beams])
    ov.save_model(made, name + ".xml", compress_to_fp16="float16" in name)

mistakes = "zeroed int8_zeroed unmasked unordered int8_unordered short"
for name in ("healthy", "float16", "int8", *mistakes.split()):
    stateful(name)
"""

TORCH_FACTORIES = """
import torch
from torch.nn.functional import scaled_dot_product_attention as attend


class Padded(torch.nn.Module):
    def forward(self, x, attention_mask):
        seen = torch.ones(4, 4).tril().bool() & attention_mask[:, None].bool()
        for _ in range(2):
            x = x + attend(x, x, x, attn_mask=seen)
        return x


def padded():
    return Padded(), (torch.ones(2, 4, 3), torch.ones(2, 4, dtype=torch.long))


class Sum(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.zeros(3))

    def forward(self, x):
        return self.total.add_(x) * 1


def buffered():
    return Sum(), torch.ones(3)


class Decoder(torch.nn.Module):
    def __init__(self):
        super().__init__()
        import transformers

        self.model = transformers.AutoModelForCausalLM.from_pretrained("tiny")
        self.cache = transformers.DynamicCache

    def forward(self, input_ids, attention_mask, position_ids, past):
        cache = self.cache()
        for layer, (keys, values) in enumerate(past):
            cache.update(keys, values, layer)
        given = dict(attention_mask=attention_mask, position_ids=position_ids)
        logits = self.model(input_ids, past_key_values=cache, **given).logits
        return logits, [(layer.keys, layer.values) for layer in cache.layers]


def decoder():
    ones = lambda steps: torch.ones(2, steps, dtype=torch.long)
    past = [(torch.zeros(2, 2, 4, 8), torch.zeros(2, 2, 4, 8)) for _ in range(2)]
    return Decoder(), (ones(3), ones(7), ones(3), past)
"""

TINY_GPT = """
import transformers
sizes = dict(vocab_size=90, n_positions=50, n_embd=16, n_layer=2, n_head=2, initializer_range=0.3)
config = transformers.GPT2Config(**sizes, bos_token_id=0, eos_token_id=0)
transformers.GPT2LMHeadModel(config).save_pretrained("tiny")
"""

TWO_SIGNATURES = """
import tensorflow as tf

class Sum(tf.Module):
    def __init__(self):
        self.total = tf.Variable(tf.zeros([1, 4]))

    @tf.function(input_signature=[tf.TensorSpec([1, 4], name="x")])
    def amplify(self, x):
        return {"y": x * 2}

    @tf.function(input_signature=[tf.TensorSpec([1, 4], name="x")])
    def step(self, x):
        self.total.assign(self.total + x)
        return {"y": tf.tanh(self.total) + x}

model = Sum()
tf.saved_model.save(model, "saved", {"amplify": model.amplify, "step": model.step})
open("m.tflite", "wb").write(tf.lite.TFLiteConverter.from_saved_model("saved").convert())
"""
