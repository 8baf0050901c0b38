"""Reading and rewriting a user's ONNX model. Nothing here runs one."""
