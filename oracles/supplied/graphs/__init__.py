"""Reading and rewriting a supplied ONNX model. Nothing here runs one."""
