"""Export distilgpt2 to ONNX with a KV cache: `python export_decoder.py FILE`."""

import sys
from typing import Any

import torch
from transformers import AutoModelForCausalLM, DynamicCache

PARTS = ("key", "value")


class Decoder(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, input_ids: Any, attention_mask: Any, position_ids: Any, past: Any) -> Any:
        cache = DynamicCache(config=self.model.config)
        for layer, (key, value) in enumerate(zip(past[::2], past[1::2], strict=True)):
            cache.update(key, value, layer)
        given = {"attention_mask": attention_mask, "position_ids": position_ids}
        results = self.model(input_ids, past_key_values=cache, use_cache=True, **given)
        layers = results.past_key_values.layers
        return results.logits, *(part for layer in layers for part in (layer.keys, layer.values))


def main(path: str) -> None:
    model = AutoModelForCausalLM.from_pretrained(
        "distilbert/distilgpt2", attn_implementation="eager"
    )
    names = [f"{layer}.{part}" for layer in range(model.config.n_layer) for part in PARTS]
    ids, mask = torch.ones(2, 3, dtype=torch.long), torch.ones(2, 7, dtype=torch.long)
    past = [torch.zeros(2, 12, 4, 64) for _ in names]
    steps, caches = {0: "batch", 1: "steps"}, [{0: "batch", 2: "past_steps"}] * len(names)
    inputs = ["input_ids", "attention_mask", "position_ids"]
    torch.onnx.export(
        Decoder(model).eval(),
        (ids, mask, torch.arange(4, 7).repeat(2, 1), past),
        path,
        input_names=[*inputs, *(f"past_key_values.{name}" for name in names)],
        output_names=["logits", *(f"present.{name}" for name in names)],
        dynamic_shapes=(steps, {0: "batch", 1: "all_steps"}, steps, caches),
        dynamo=True,
        external_data=True,
        verbose=False,
    )


if __name__ == "__main__":
    main(sys.argv[1])
