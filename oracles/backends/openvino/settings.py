"""A case's settings, as properties for `compile_model`."""

import math
from collections.abc import Mapping

from seqfuzz.oracles.stages.builder import Builder
from seqfuzz.oracles.stages.stage import Device
from seqfuzz.strategies.blocks.attention import Attention
from seqfuzz.strategies.data.settings import settings_for
from seqfuzz.strategies.features import F, Feature

_PRECISIONS = {F.DEFAULT_PRECISION: None, F.BFLOAT16_INFERENCE: "bf16", F.FLOAT16_INFERENCE: "f16"}
_CACHES = {F.DEFAULT_CACHE: None, F.U8_CACHE: "u8", F.U4_CACHE: "u4", F.HALF_CACHE: "f16"}
# None leaves a property to its default.
_CHOICES: dict[str, Mapping[Feature, object]] = {
    "INFERENCE_PRECISION_HINT": _PRECISIONS,
    "KV_CACHE_PRECISION": _CACHES,
    "INFERENCE_NUM_THREADS": {F.ONE_THREAD: 1, F.MORE_THREADS: 4},
}
SETTINGS = (*(switch for values in _CHOICES.values() for switch in values), F.CACHE_GROUPS)
LARGEST_GROUP = 32


def in_float32(device: Device) -> dict[str, object]:
    """The settings of a case that has none."""
    precisions = dict.fromkeys(("INFERENCE_PRECISION_HINT", "KV_CACHE_PRECISION"), "f32")
    threads = {"INFERENCE_NUM_THREADS": 2, "ENABLE_CPU_PINNING": False}
    return {**precisions, **(threads if device is Device.CPU else {})}


def properties(builder: Builder, device: Device) -> dict[str, object]:
    chosen, blocks = in_float32(device), builder.case.model.of_kind(Attention)
    if not blocks:
        del chosen["KV_CACHE_PRECISION"]
    if builder.has(F.THREADS) or builder.has(F.ASYNCHRONOUS):
        chosen |= {"NUM_STREAMS": "2", "INFERENCE_NUM_THREADS": 4 if device is Device.CPU else None}
    for name, values in _CHOICES.items():
        for switch in filter(builder.has, values):
            chosen[name] = values[switch]
    if device is Device.CPU and builder.has(F.CACHE_GROUPS):  # It must divide every head.
        group = (
            math.gcd(2 * LARGEST_GROUP, *(n for block in blocks for n in block.own_widths())) // 2
        )
        names = ("KEY_CACHE_GROUP_SIZE", "VALUE_CACHE_GROUP_SIZE")
        chosen |= dict.fromkeys(names, group if group > 1 else None)
    given = {name: value for name, value in chosen.items() if value is not None}
    return given | settings_for("openvino", builder.case.settings)


def may_round_more(builder: Builder) -> bool:
    """If so, the program asks what is in effect."""
    return bool(builder.case.settings) or any(map(builder.has, (*_PRECISIONS, *_CACHES)))
