"""Faults in OpenVINO's handling of requests and their variables."""

from typing import Any

import numpy as np

from . import around, fault

in_openvino = fault("openvino")


def snapshot(request: Any) -> dict[str, Any]:
    return {state.name: state.state.data.copy() for state in request.query_state()}


def restore(ov: Any, request: Any, values: dict[str, Any]) -> None:
    for state in request.query_state():
        if state.name in values and values[state.name].size:
            state.state = ov.Tensor(values[state.name])


def notes(request: Any) -> dict[str, Any]:
    return vars(request).setdefault("planted", {})  # type: ignore[no-any-return]


@in_openvino
def reset_misses_the_cell_of_a_later_layer(ov: Any) -> None:
    @around(ov.InferRequest, "reset_state")
    def _(real: Any, request: Any) -> None:
        cells = {n: v for n, v in snapshot(request).items() if n.startswith("c")}
        real(request)
        restore(ov, request, {name: cells[name] for name in sorted(cells)[1:]})


@in_openvino
def state_goes_stale_after_eight_inferences(ov: Any) -> None:
    @around(ov.InferRequest, "infer")
    def _(real: Any, request: Any, *arguments: Any, **keywords: Any) -> Any:
        count = notes(request)["count"] = notes(request).get("count", 0) + 1
        before = snapshot(request) if count == 9 else {}
        results = real(request, *arguments, **keywords)
        restore(ov, request, before)
        return results


@in_openvino
def beams_are_ignored_when_decoding_one_step(ov: Any) -> None:
    @around(ov.InferRequest, "infer")
    def _(real: Any, request: Any, feeds: Any, **keywords: Any) -> Any:
        if "beams" in feeds and feeds["x"].shape[1] == 1:
            feeds = {**feeds, "beams": np.arange(len(feeds["beams"]), dtype=np.int32)}
        return real(request, feeds, **keywords)


@in_openvino
def asynchronous_requests_share_their_state(ov: Any) -> None:
    @around(ov.InferRequest, "start_async")
    def _(real: Any, request: Any, feeds: Any) -> None:
        restore(ov, request, latest.get(feeds["x"].shape, {}))
        real(request, feeds)
        request.wait()
        latest[feeds["x"].shape] = snapshot(request)

    @around(ov.Core, "compile_model")
    def _(real: Any, *arguments: Any) -> Any:
        latest.clear()
        return real(*arguments)

    latest: dict[object, dict[str, Any]] = {}


@in_openvino
def a_second_reset_in_a_row_raises(ov: Any) -> None:
    @around(ov.InferRequest, "reset_state")
    def _(real: Any, request: Any) -> None:
        if notes(request).get("reset"):
            raise RuntimeError("the variable has no memory to reset")
        notes(request)["reset"] = "reset" in notes(request)
        real(request)

    @around(ov.InferRequest, "infer")
    def _(real: Any, request: Any, *arguments: Any, **keywords: Any) -> Any:
        notes(request)["reset"] = False
        return real(request, *arguments, **keywords)


@in_openvino
def long_cache_is_kept_in_half_precision(ov: Any) -> None:
    @around(ov.InferRequest, "infer")
    def _(real: Any, request: Any, *arguments: Any, **keywords: Any) -> Any:
        results = real(request, *arguments, **keywords)
        keys = {n: v for n, v in snapshot(request).items() if v.ndim == 4 and n.startswith("key")}
        long = {n: v.astype(np.float16).astype(v.dtype) for n, v in keys.items() if v.shape[2] > 16}
        restore(ov, request, long)
        return results
