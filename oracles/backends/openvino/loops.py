"""A step function as OpenVINO's TensorIterator or Loop. These are pasted into programs.

`step` takes one time step's input and the states. It returns the next states, and then its output.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import numpy as np
    import openvino as ov
    import openvino.opset13 as ops


def in_tensor_iterator(step: Any, x: Any, states: list[Any], backward: bool) -> Any:
    return connected(ops.tensor_iterator(), [], step, x, states, backward, backward)


def in_loop(step: Any, x: Any, states: list[Any], backward: bool) -> Any:
    trips = ops.gather(ops.shape_of(x), 1, 0)
    loop = ops.loop(trips, ops.constant(np.array(True)))
    loop.set_special_body_ports([-1, len(states) + 1])
    # A Loop only joins its outputs forwards.
    *ends, y = connected(loop, [ops.constant(np.array(True))], step, x, states, backward, False)
    return [*ends, ops.slice(y, [-1], [-(2**31)], [-1], [1]) if backward else y]


def port(value: Any) -> Any:
    node = ops.constant(value) if isinstance(value, np.ndarray) else value
    return node if isinstance(node, ov.Output) else node.output(0)


def connected(
    loop: Any, going: Any, step: Any, x: Any, states: Any, reads_back: bool, writes_back: bool
) -> Any:
    x, states = port(x), [port(state) for state in states]
    frame = ops.parameter([x.partial_shape[0], ov.Dimension(1), x.partial_shape[2]], x.element_type)
    held = [ops.parameter(state.partial_shape, state.element_type) for state in states]
    *following, y = step(ops.squeeze(frame, [1]), *held)
    results = [ops.result(value) for value in [*following, ops.unsqueeze(y, [1]), *going]]
    loop.set_function(ov.Model(results, [frame, *held]))
    spans = {False: (0, 1, 1, -1, 1), True: (-1, -1, 1, 0, 1)}
    loop.set_sliced_input(frame, x, *spans[reads_back])
    for parameter, state, result in zip(held, states, results):
        loop.set_merged_input(parameter, state, result.output(0))
    ends = [loop.get_iter_value(result.output(0)) for result in results[: len(held)]]
    sequence = loop.get_concatenated_slices(results[len(held)].output(0), *spans[writes_back])
    loop.validate_and_infer_types()
    return [*ends, sequence]
