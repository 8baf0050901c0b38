"""The same as stateful IRs, with Optimum Intel and NNCF: `python to_ir.py SOURCE TASK FOLDER`."""

import sys
from pathlib import Path
from typing import Any

import nncf
import openvino as ov
import openvino.passes


def exported(source: str, task: str, folder: Path) -> Any:
    from optimum.exporters.openvino import main_export
    from optimum.intel import OVConfig

    main_export(source, folder / "ir", task, ov_config=OVConfig(dtype="fp32"))
    [path] = [*folder.glob("ir/openvino_model.xml"), *folder.glob("ir/openvino_decoder_model.xml")]
    return ov.Core().read_model(path)


def made_stateful(path: Path) -> Any:
    """Silero's ONNX file, with its state in a variable."""
    model, passes = ov.Core().read_model(path), ov.passes.Manager()
    model.reshape({"input": [1, -1], "state": [2, 1, 128]})
    passes.register_pass(ov.passes.MakeStateful({"state": "stateN"}))
    passes.run_passes(model)
    return model


def main(source: str, task: str, folder: Path) -> None:
    model = exported(source, task, folder) if task else made_stateful(folder / "float32.onnx")
    ov.save_model(model, folder / "float32.xml", compress_to_fp16=False)
    ov.save_model(model, folder / "float16.xml", compress_to_fp16=True)
    ways = {"int8": {}, "int4": {"mode": nncf.CompressWeightsMode.INT4_ASYM, "group_size": 64}}
    for kind in ways if task else ["int8"]:
        packed = nncf.compress_weights(model.clone(), **ways[kind])
        ov.save_model(packed, folder / f"{kind}.xml", compress_to_fp16=False)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], Path(sys.argv[3]))
