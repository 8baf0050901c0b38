"""RETURNN's TensorFlow network, in a v1 session."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from seqfuzz.oracles.reference.interpreter import Tensors
from seqfuzz.oracles.stages.runtime import Runtime
from seqfuzz.oracles.stages.stage import Stage

if TYPE_CHECKING:
    import tensorflow as tf
    from returnn.config import Config
    from returnn.tf.network import TFNetwork


class Session:
    def __init__(self, net_dict: Any, inputs: Any, outputs: Any, weights: Tensors) -> None:
        self.session = tf.compat.v1.Session(graph=tf.Graph())
        with self.session.graph.as_default(), self.session.as_default():
            config = Config({"behavior_version": 21, "extern_data": inputs})
            network = TFNetwork(config=config, train_flag=False)
            self.data, self.fetches = network.extern_data, {}
            for name, axes in outputs.items():
                output = network.construct_layer(net_dict, name).output
                order = [output.get_axis_from_description(axis) for axis in axes]
                self.fetches[name] = output.copy_transpose(order).placeholder
            for path, values in weights.items():
                layer, name = path.split()
                network.layers[layer].params[name].load(values, self.session)

    def infer(self, feeds: Tensors) -> Tensors:
        fed = {self.data.get_data(n).placeholder: v for n, v in feeds.items() if n != "lengths"}
        fed[self.data.get_data("x").get_sequence_lengths()] = feeds["lengths"]
        batch = {self.data.get_batch_info().dim: len(feeds["lengths"])}
        return dict(self.session.run(self.fetches, {**fed, **batch}))


RUNTIME = Runtime(
    Stage(
        "returnn",
        modules=(),
        sources=(__file__,),
        environment=(("TF_CPP_MIN_LOG_LEVEL", "2"), ("CUDA_VISIBLE_DEVICES", "")),
    ),
    open=lambda *_: "session = Session(model, inputs, outputs, weights)",
    keeps_session=True,
    converts_dtypes=True,
)
