"""What the stages of a route declare: a builder, any converters, and a runtime."""

from collections.abc import Callable, Mapping
from enum import StrEnum
from typing import TYPE_CHECKING

import attrs

from seqfuzz.oracles.kernels import Kernels
from seqfuzz.strategies.features import Feature, Features

if TYPE_CHECKING:
    from seqfuzz.oracles.builder import Builder

# A colon promises the cause. Indented lines are a traceback, and further colons only say where.
AFTER_A_COLON = (
    r"(?:(?<=in user code:)(?s:.*)\n +\w+Error: (.+)"
    r"|(?:(?<=:)|(?<=: ))\n(?:(?:[ \t].*|\S.*: ?)?\n)*"
    r"([^\s\x1b][^\n\x1b]*[^\s\x1b:])(?= *(?:[\n\x1b]|$)))?"
)
FIRST_LINE = r"\s*(.+)" + AFTER_A_COLON


class Device(StrEnum):
    CPU = "CPU"
    GPU = "GPU"
    OTHER = "OTHER"  # Such as an NPU. Only a route's name can choose one.


CHOOSABLE = (Device.CPU, Device.GPU)


@attrs.frozen
class Limit:
    """A documented limit: the stage cannot take a case that has all of `features`."""

    features: Features
    reason: str
    device: Device | None = None  # None for every device.


def lacks(reason: str, *features: Feature, device: Device | None = None) -> tuple[Limit, ...]:
    """One limit for each of the features."""
    return tuple(Limit(frozenset({feature}), reason, device) for feature in features)


def lacks_together(reason: str, *features: Feature) -> tuple[Limit, ...]:
    """One limit for the combination of the features."""
    return (Limit(frozenset(features), reason),)


@attrs.frozen
class Stage:
    name: str
    modules: tuple[str, ...]  # What a worker imports for it. A finding records their versions.
    limits: tuple[Limit, ...] = ()
    switches: tuple[Feature, ...] = ()
    offers: tuple[Feature, ...] = ()  # Of the specialities.
    needs: tuple[Feature, ...] = ()  # It would have nothing to do on a case without these.
    environment: tuple[tuple[str, str], ...] = ()  # Set before any import.
    versions: tuple[str, ...] = ()  # Requirements, where other versions are another system.
    programs: tuple[str, ...] = ()  # What it needs on the path.
    legacy: bool = False  # Whether it needs the legacy environment.
    cpu_only: bool = False
    patience: int = 1  # How many times the timeout its work may take.
    sources: tuple[str, ...] = ()  # The files from which its code is pasted into programs.
    code: str = ""  # A plugin's, which is pasted whole.
    # Its groups find the lines that give the root cause in the text of an exception.
    cause: str = FIRST_LINE


@attrs.frozen
class Converter:
    stage: Stage
    write: Callable[["Builder"], str]  # Code that binds `model` anew.
    # Whether the converted model holds its own state, and whether that is made from the built
    # model's state inputs and outputs.
    holds_state: bool = False
    takes_state_ports: bool = True
    wrap: Callable[["Builder"], str] | None = None  # Code that binds `session` anew.
    part_of_runtime: bool = False  # Whether it only selects other kernels of the runtime.
    deferred: bool = False  # Whether it does its work in the first inference.


@attrs.frozen
class Runtime:
    """The last stage, which runs the model."""

    stage: Stage
    open: Callable[["Builder", Device], str]  # Code that binds `session`, given `model`.
    device_environment: Mapping[Device, Mapping[str, str]] = attrs.field(factory=dict, hash=False)
    # Code that binds `session` anew, on the model that `open` has loaded. None opens it again.
    another: Callable[["Builder"], str] | None = None
    # The same for another script, so that a GPU compiles a model once. "" if the case cannot.
    reopen: Callable[["Builder"], str] | None = None
    find_gpu: str = "find_gpu()"  # An expression that names the GPU, or raises.
    needs_cuda: bool = True
    device: Device | None = None  # If it runs on this one alone, whichever is asked for.
    on_cpu: "Runtime | None" = None  # What runs its models on the CPU, if it does not itself.
    half_arithmetic: bool = False  # Whether its GPU kernels may sum in a half type, as CUDA's may.
    undefined_when_reset: bool = False  # Whether a state must not be read until it is written.
    kernels: tuple[Kernels, ...] = ()  # Those that `ROUTE@NAME` can choose.
    converts_dtypes: bool = False  # Whether it documents converting an input of another type.
    wraps: str = ""  # The runtime that does its work, and whose bugs it shows.
    close: str = ""  # Code that follows the last step.
    prepare: str = ""  # Run by each new worker process, before any case.
    cleanup: str = ""  # Run by a worker between cases.
    presence: str = ""  # Code that raises, with the reason, if what it runs on is not there.
    # For a runtime that is added at run time: code that binds `session` to a user's model, which is
    # the file at `path` or the torch module `model`. It may mention {device}.
    open_supplied: str = ""
