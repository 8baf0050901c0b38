"""onnxruntime-genai: a generator that appends, generates and rewinds on an ONNX decoder."""
