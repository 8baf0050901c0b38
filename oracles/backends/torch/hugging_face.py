"""A Hugging Face model's folder, behind the inputs that exporters give it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from seqfuzz.oracles.reference.interpreter import Tensors
from seqfuzz.strategies.arrays import Array

if TYPE_CHECKING:
    import inspect

    import numpy as np
    import torch
    import transformers


def from_folder(path: str, part: str, allow_pickle: bool) -> Any:
    """In float32. Its `part` is "encoder", "decoder", or empty if it has no two halves."""
    transformers.logging.disable_progress_bar()
    config = transformers.AutoConfig.from_pretrained(path, trust_remote_code=False)
    kind = getattr(transformers, (config.architectures or [""])[0], transformers.AutoModel)
    settings = {"dtype": torch.float32, "attn_implementation": "eager", "trust_remote_code": False}
    model = kind.from_pretrained(path, use_safetensors=None if allow_pickle else True, **settings)
    if part not in ("", "encoder", "decoder"):
        raise NotImplementedError(f"it has no part {part}, only an encoder or a decoder")
    part = (part or "decoder") if config.is_encoder_decoder else ""
    model = model.get_encoder() if part == "encoder" else model
    model.part, model.takes = part, list(inspect.signature(model.forward).parameters)
    model.decodes = part != "encoder" and model.can_generate()
    return model.eval()


class Served:
    """It keeps its cache, as a stateful IR does."""

    def __init__(self, model: Any, device: str) -> None:
        self.model, self.device = model.to(device), device
        self.cache: Any = None

    def infer(self, feeds: Tensors) -> Tensors:
        given = {name: torch.tensor(values, device=self.device) for name, values in feeds.items()}
        with torch.no_grad():
            results = self.decoded(given) if self.model.decodes else self.encoded(given)
        return {name: y.cpu().numpy() for name, y in results.items() if torch.is_tensor(y)}

    def encoded(self, given: dict[str, Any]) -> Any:
        results = self.model(**given, output_hidden_states=True)
        return {"last_hidden_state": (results.get("hidden_states") or [None])[-1], **results}

    def decoded(self, given: dict[str, Any]) -> Any:
        beams = given.pop("beam_idx")
        if self.cache is not None and beams.tolist() != list(range(len(beams))):
            self.cache.reorder_cache(beams)
        if self.model.part == "decoder":
            encoded = transformers.modeling_outputs.BaseModelOutput(given["encoder_hidden_states"])
            given = {
                "decoder_input_ids": given["input_ids"],
                "decoder_attention_mask": given["attention_mask"],
                "attention_mask": given.get("encoder_attention_mask"),
                "encoder_outputs": encoded,
            }
        name = "cache_params" if "cache_params" in self.model.takes else "past_key_values"
        results = self.model(**given, **{name: self.cache}, use_cache=True)
        self.cache = results.get(name)
        return {"logits": results.logits}

    def slots(self) -> dict[str, Any]:
        own = getattr(self.cache, "self_attention_cache", self.cache)
        crossing = getattr(self.cache, "cross_attention_cache", None)
        found = {}
        for index, layer in enumerate(getattr(own, "layers", ())):
            layers = {"": layer, **({"cross.": crossing.layers[index]} if crossing else {})}
            for kind, held in layers.items():
                for side in ("keys", "values"):
                    if torch.is_tensor(getattr(held, side, None)):
                        found[f"layers.{index}.{kind}{side}"] = held, side
        return found

    def query(self) -> Tensors:
        return {name: getattr(*slot).cpu().numpy().copy() for name, slot in self.slots().items()}

    def set(self, name: str, value: Array) -> None:
        layer, side = self.slots()[name]
        if hasattr(layer, "cumulative_length") and side == "keys":  # A window counts for itself.
            layer.cumulative_length += value.shape[-2] - layer.keys.shape[-2]
        setattr(layer, side, torch.tensor(value, device=self.device))

    def reset_all(self) -> None:
        self.cache = None


def described_inputs(model: Any) -> list[dict[str, Any]]:
    config, main = model.config, "input_ids" if model.decodes else model.main_input_name
    text = config.get_text_config(decoder=True)
    shapes: dict[str, list[Any]] = {main: ["batch", "time"]}
    if main == "input_features":
        shapes[main] = ["batch", config.num_mel_bins, 2 * config.max_source_positions]
    elif main == "pixel_values":
        shapes[main] = ["batch", config.num_channels, *[getattr(config, "image_size", 224)] * 2]
    elif "attention_mask" in model.takes:
        shapes["attention_mask"] = ["batch", "total" if model.decodes else "time"]
    if getattr(config, "type_vocab_size", 0) > 1 and "token_type_ids" in model.takes:
        shapes["token_type_ids"] = ["batch", "time"]
    if model.part == "decoder":
        shapes["encoder_hidden_states"] = ["batch", "encoded", config.hidden_size]
        if model.main_input_name == "input_ids":
            shapes["encoder_attention_mask"] = ["batch", "encoded"]
    elif model.decodes and "position_ids" in model.takes:
        shapes["position_ids"] = ["batch", "time"]
    shapes.update({"beam_idx": ["batch"]} if model.decodes else {})
    tables = {
        "input_ids": getattr(text, "vocab_size", None),
        "token_type_ids": getattr(config, "type_vocab_size", None),
        "position_ids": getattr(text, "max_position_embeddings", None),
    }
    return [
        {
            "name": name,
            "dtype": "int64" if name.endswith(("_ids", "_idx", "_mask")) else "float32",
            "shape": shape,
            "table": tables.get(name),
        }
        for name, shape in shapes.items()
    ]


def describe(model: Any) -> dict[str, Any]:
    inputs, session = described_inputs(model), Served(model, "cpu")
    steps = 16000 if inputs[0]["name"] == "input_values" else 2  # A second of sound.
    sizes = {"batch": 1, "time": steps, "total": steps, "encoded": 2}
    shapes = {port["name"]: [sizes.get(dim, dim) for dim in port["shape"]] for port in inputs}
    feeds = {p["name"]: np.full(shapes[p["name"]], "mask" in p["name"], p["dtype"]) for p in inputs}
    results = session.infer(feeds)
    limits = (
        getattr(model.config, f"max_{n}", 0) for n in ("target_positions", "position_embeddings")
    )
    return {
        "inputs": inputs,
        "outputs": [{"name": n, "dtype": y.dtype.name, "shape": None} for n, y in results.items()],
        "variables": list(session.query()),
        "holds_state": model.decodes,
        "resets": model.decodes,
        "room": next(filter(None, limits), 0),
        "part": model.part,
        "parts": ["encoder", "decoder"] * bool(model.part),
        "rounding": "float32",
    }
