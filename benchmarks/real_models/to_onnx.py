"""Export a model's folder with Optimum, and compress it: `python to_onnx.py SOURCE TASK FOLDER`."""

import sys
from pathlib import Path

import onnx
from onnxruntime.quantization import QuantType, quantize_dynamic
from onnxruntime.transformers.float16 import convert_float_to_float16
from onnxruntime.transformers.onnx_model import OnnxModel


def halved(path: Path) -> onnx.ModelProto:
    half: onnx.ModelProto = convert_float_to_float16(onnx.load(path), keep_io_types=True)
    OnnxModel(half).topological_sort()
    return half


def compress(path: Path, folder: Path) -> None:
    # The converter mangles an If. So a decoder's two branches are converted, and then merged.
    if branches := [
        *folder.glob("onnx/decoder_model.onnx"),
        *folder.glob("onnx/*_past_model.onnx"),
    ]:
        from optimum.onnx import merge_decoders

        merge_decoders(*map(halved, branches), save_path=folder / "float16.onnx", strict=False)
    else:
        onnx.save(halved(path), folder / "float16.onnx")
    # As ONNX Runtime advises for transformers: a scale for each channel, and only the products.
    # Without the reduced range, its kernels saturate on processors that lack VNNI.
    quantize_dynamic(
        path,
        folder / "int8.onnx",
        op_types_to_quantize=["MatMul", "Gemm", "LSTM"],
        per_channel=True,
        reduce_range=True,
        weight_type=QuantType.QInt8,
        extra_options={"EnableSubgraph": True},
    )


def main(source: str, task: str, folder: Path) -> None:
    """Without a task, the folder has its float32.onnx already."""
    if task:
        from optimum.exporters.onnx import main_export

        main_export(source, folder / "onnx", task, do_validation=False)
        [path] = [*folder.glob("onnx/model.onnx"), *folder.glob("onnx/decoder_model_merged.onnx")]
        path.rename(folder / "float32.onnx")
    compress(folder / "float32.onnx", folder)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], Path(sys.argv[3]))
