"""tract, an ONNX runtime written in Rust."""

import onnx
import tract

NAME = "tract"
FORMAT = "onnx"
DEVICES = ["CPU"]
ENVIRONMENT = {"RUST_BACKTRACE": "0"}
UNSUPPORTED = {
    "bfloat16, loop, softcap": "tract says that it lacks this",
    "lengths": "tract takes only constant lengths",
}


class Session:
    def __init__(self, path, device):
        graph = onnx.load(path, load_external_data=False).graph
        self.inputs = [port.name for port in graph.input]
        self.outputs = [port.name for port in graph.output]
        self.runnable = tract.onnx().load(path).into_model().into_runnable()

    def infer(self, feeds):
        results = self.runnable.run([feeds[name] for name in self.inputs])
        return {name: result.to_numpy() for name, result in zip(self.outputs, results, strict=True)}
