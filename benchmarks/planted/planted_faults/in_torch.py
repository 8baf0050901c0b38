"""Faults in torch."""

from typing import Any

from . import around, fault

in_torch = fault("torch")


@in_torch
def stacked_bidirectional_states_are_in_the_wrong_order(torch: Any) -> None:
    @around(torch.nn.GRU, "forward")
    def _(real: Any, module: Any, *arguments: Any) -> Any:
        y, h = real(module, *arguments)
        if module.bidirectional and module.num_layers > 1:
            h = torch.cat([h[0::2], h[1::2]])
        return y, h


@in_torch
def packed_initial_state_is_not_sorted(torch: Any) -> None:
    @around(torch.nn.LSTM, "permute_hidden")
    def _(real: Any, module: Any, state: Any, order: Any) -> Any:
        module.entering = not getattr(module, "entering", False)
        return state if module.entering and module.given else real(module, state, order)

    @around(torch.nn.LSTM, "forward")
    def _(real: Any, module: Any, x: Any, state: Any = None) -> Any:
        module.given, module.entering = state is not None, False
        return real(module, x, state)


@in_torch
def dropout_stays_on_for_a_projection(torch: Any) -> None:
    @around(torch.nn.LSTM, "forward")
    def _(real: Any, module: Any, *arguments: Any) -> Any:
        torch.manual_seed(0)
        module.training = module.proj_size > 0
        return real(module, *arguments)


@in_torch
def relu_is_capped_at_six(torch: Any) -> None:
    @around(torch.nn.RNN, "forward")
    def _(real: Any, module: Any, *arguments: Any) -> Any:
        y, h = real(module, *arguments)
        return y, h.clamp(max=6) if module.nonlinearity == "relu" else h


@in_torch
def groups_are_tiled_and_not_repeated(torch: Any) -> None:
    @around(torch.nn.functional, "scaled_dot_product_attention")
    def _(real: Any, q: Any, k: Any, v: Any, *rest: Any, **keywords: Any) -> Any:
        copies = (1, q.size(1) // k.size(1), 1, 1)
        return real(q, k.repeat(copies), v.repeat(copies), *rest, **keywords)


@in_torch
def default_scale_comes_from_the_value_size(torch: Any) -> None:
    @around(torch.nn.functional, "scaled_dot_product_attention")
    def _(real: Any, q: Any, k: Any, v: Any, *rest: Any, **keywords: Any) -> Any:
        return real(q, k, v, *rest, **{"scale": v.size(-1) ** -0.5, **keywords})


@in_torch
def half_norm_adds_no_epsilon(torch: Any) -> None:
    @around(torch.nn.LayerNorm, "forward")
    def _(real: Any, module: Any, x: Any) -> Any:
        module.eps = 0.0 if x.dtype is torch.float16 else module.eps
        return real(module, x)


@in_torch
def strides_are_ignored_without_onednn(torch: Any) -> None:
    @around(torch.nn.LSTM, "forward")
    def _(real: Any, module: Any, x: Any, *state: Any) -> Any:
        if (
            torch.is_tensor(x)
            and x.numel()
            and x.stride(0) == 1
            and not torch.backends.mkldnn.enabled
        ):
            x = x.as_strided(x.shape, torch.empty(x.shape).stride())
        return real(module, x, *state)


@in_torch
def initial_state_is_updated_in_place(torch: Any) -> None:
    @around(torch.nn.GRU, "forward")
    def _(real: Any, module: Any, x: Any, *state: Any) -> Any:
        y, h = real(module, x, *state)
        if state and module.batch_first and h.dtype is state[0].dtype:
            state[0].copy_(h)
        return y, h
