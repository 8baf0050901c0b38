"""A case's settings, as code for ONNX Runtime's `SessionOptions`."""

from typing import Self

import attrs

from seqfuzz.oracles.stages.builder import Builder, call
from seqfuzz.strategies.data.settings import settings_for
from seqfuzz.strategies.features import F

_ENUMS = {"graph_optimization_level": "GraphOptimizationLevel", "execution_mode": "ExecutionMode"}
_NUMBERS = (
    *("inter_op_num_threads", "use_deterministic_compute"),
    *("enable_cpu_mem_arena", "enable_mem_pattern", "enable_mem_reuse"),
)


@attrs.frozen
class Settings:
    threads: str
    lines: list[str]  # They bind `options`, if there are any.
    for_provider: dict[str, str]

    @classmethod
    def of(cls, builder: Builder) -> Self:
        drawn = (
            {"graph_optimization_level": "ORT_DISABLE_ALL"} if builder.has(F.UNOPTIMISED) else {}
        )
        # run_async needs a pool of threads.
        threads = (
            "4" if builder.has(F.MORE_THREADS) else "3" if builder.has(F.ASYNCHRONOUS) else "1"
        )
        return cls.given(drawn | settings_for("onnxruntime", builder.case.settings), threads)

    @classmethod
    def given(cls, given: dict[str, str], threads: str) -> Self:
        threads, lines, for_provider = given.pop("intra_op_num_threads", threads), [], {}
        for name, value in given.items():
            if name in _ENUMS:
                member = f"ort.{_ENUMS[name]}.{value}"
                lines.append(
                    f"options.{name} = {member if value.isidentifier() else _number(value)}"
                )
            elif name in _NUMBERS:
                lines.append(f"options.{name} = {_number(value)}")
            elif "." in name:
                lines.append(call("options.add_session_config_entry", repr(name), repr(value)))
            else:
                for_provider[name] = value
        opening = ["options = ort.SessionOptions()"] * bool(lines)
        return cls(f"threads={_number(threads)}", [*opening, *lines], for_provider)


def _number(text: str) -> str:
    """What is not one stays text, which ONNX Runtime refuses."""
    return (
        str(int(text))
        if text.isdigit()
        else {"true": "1", "false": "0"}.get(text.lower(), f'"{text}"')
    )
