"""The stages that follow a builder: any converters, and a runtime.

A runtime's code binds `session`, which has `infer(feeds)`. If the model holds its own state, it
also has `query()`, `set(name, value)`, `reset(name)` and `reset_all()`; otherwise `Carried` adds
them. A conversion, or the code that opens a session, may bind `seen` to lists of strings, which
a finding keeps as remarks. Those that `Arithmetic` reads say what precision is in effect.

seqfuzz never calls these stages' functions and classes. It pastes their text into programs, so
their files keep to Python 3.8, and import the runtime under TYPE_CHECKING, from where the import is
pasted too. In pasted code, a failed `assert` is a harness fault, NotImplementedError says that the
model is beyond a documented limit, and RuntimeError is a finding. A reproducer inlines that code,
and leaves out the statements that call a function named `guard_…`, which check the harness.
"""

from collections.abc import Callable, Mapping

import attrs

from seqfuzz.oracles.stages.builder import Builder
from seqfuzz.oracles.stages.kernels import Kernels
from seqfuzz.oracles.stages.stage import Device, Stage


@attrs.frozen
class Converter:
    stage: Stage
    write: Callable[[Builder], str]  # Code that binds `model` anew.
    # Whether the converted model holds its own state, and whether that is made from the built
    # model's state inputs and outputs.
    holds_state: bool = False
    takes_state_ports: bool = True
    wrap: Callable[[Builder], str] | None = None  # Code that binds `session` anew.
    part_of_runtime: bool = False  # Whether it only selects other kernels of the runtime.
    wraps: str = ""  # The converter that does its work, and whose bugs it shows.
    deferred: bool = False  # Whether it does its work in the first inference.


@attrs.frozen
class Runtime:
    """The last stage, which runs the model."""

    stage: Stage
    open: Callable[[Builder, Device], str]  # Code that binds `session`, given `model`.
    device_environment: Mapping[Device, Mapping[str, str]] = attrs.field(factory=dict, hash=False)
    # Code that binds `session` anew, on the model that `open` has loaded. None opens it again.
    another: Callable[[Builder], str] | None = None
    # The same for another script, so that a model is compiled once. "" if the case cannot.
    reopen: Callable[[Builder, Device], str] | None = None
    keeps_session: bool = False  # Whether another script needs no new one: it has no state.
    # After a program, an expression for the names of the kernels that its model was compiled to.
    kernels_used: Mapping[Device, str] = attrs.field(factory=dict, hash=False)
    find_gpu: str = "find_gpu()"  # An expression that names the GPU, or raises.
    needs_cuda: bool = True
    device: Device | None = None  # If it runs on this one alone, whichever is asked for.
    on_cpu: "Runtime | None" = None  # What runs its models on the CPU, if it does not itself.
    half_arithmetic: bool = False  # Whether its GPU kernels may sum in a half type, as CUDA's may.
    holds_state: bool = False  # Whether it keeps the state that the model takes and returns.
    undefined_when_reset: bool = False  # Whether a state must not be read until it is written.
    kernels: tuple[Kernels, ...] = ()  # Those that `ROUTE@NAME` can choose.
    converts_dtypes: bool = False  # Whether it documents converting an input of another type.
    settings_of: str = ""  # Whose settings it takes from a case, if anyone's.
    wraps: str = ""  # The runtime that does its work, and whose bugs it shows.
    close: str = ""  # Code that follows the last step.
    prepare: str = ""  # Run by each new worker process, before any case.
    cleanup: str = ""  # Run by a worker between cases.
    presence: str = ""  # Code that raises, with the reason, if what it runs on is not there.
    # For a runtime that is added at run time: code that binds `session` to a user's model, which is
    # the file at `path` or the torch module `model`. It may mention {device}.
    open_user_model: str = ""
    asks: str = ""  # Code that then binds `seen` to what it computes in.
