"""ONNX: its builder, ONNX Runtime and ONNX's own evaluator."""
