"""A corpus entry: one bug, its smallest case and the evidence."""

import contextlib
import functools
import platform
import re
from enum import StrEnum, auto
from pathlib import Path
from typing import Any

import attrs

from seqfuzz.fuzz.store.failure import Failure
from seqfuzz.fuzz.store.lies_in import LiesIn
from seqfuzz.fuzz.store.signature import Signature, Symptom
from seqfuzz.oracles.process.emulation import is_emulated
from seqfuzz.oracles.stages.stage import Device
from seqfuzz.oracles.verdict import Outcome, Verdict, Wrong
from seqfuzz.strategies.arrays import Array
from seqfuzz.strategies.data.case import Case
from seqfuzz.strategies.data.codec import encode
from seqfuzz.strategies.data.decoding import decode_by_key
from seqfuzz.strategies.data.traits import features_of
from seqfuzz.strategies.features import Features
from seqfuzz.strategies.user_model.case import UserCase

UNDECIDED = "undecided"  # The stage, where two routes differ and nothing shows which is wrong.

decode_by_key("interface", having=UserCase, lacking=Case)

# The processor features by which runtimes choose their kernels.
_KERNEL_FLAGS = (
    *("sse4_2", "avx", "avx2", "fma", "f16c", "avx_vnni", "avx512f", "avx512_vnni"),
    *("avx512_bf16", "avx512_fp16", "amx_tile", "asimd", "asimdhp", "sve", "bf16"),
)


class Status(StrEnum):
    NEW = auto()  # Nobody has read it yet.
    OPEN = auto()
    FIXED = auto()
    IGNORED = auto()
    DUPLICATE = auto()


class Kind(StrEnum):
    """How a bug hurts, worst first. What goes unnoticed is worse than what stops the program."""

    VALUES = "wrong values"
    INCONSISTENT = "inconsistent"
    SHAPE = "wrong shape"
    DTYPE = "wrong dtype"
    NAMES = "wrong names"
    ACCEPTED = "accepts misuse"
    CRASH = "crash"
    HANG = "hang"
    ERROR = "error"


OF_VALUES = (Kind.VALUES, Kind.INCONSISTENT)
_ENDINGS = {Verdict.CRASH: Kind.CRASH, Verdict.TIMEOUT: Kind.HANG, Verdict.ERROR: Kind.ERROR}


@attrs.frozen
class Diagnosis:
    """What the runtime did instead."""

    name: str
    finding: str
    fresh_inputs: int  # On how many the runtime was wrong in just this way.


@attrs.frozen
class Bisection:
    """The run of a package's releases that have the bug, and the good ones on either side."""

    first_bad: str
    last_bad: str
    last_good: str = ""  # Empty if no older release could be shown to be good.
    first_fixed: str = ""
    skipped: tuple[str, ...] = ()

    def includes(self, version: str) -> bool:
        """A release that is older than all that were tried is taken to have the bug."""
        from packaging.version import InvalidVersion, Version

        try:
            given = Version(Version(version).base_version)
            begun = not self.last_good or given > Version(self.last_good)
            if self.first_fixed:
                return begun and given < Version(self.first_fixed)
            return begun and given <= Version(self.last_bad)
        except InvalidVersion:
            return False


@attrs.frozen
class Hardware:
    architecture: str
    cpu_features: str
    cpu: str = ""
    gpu: str | None = None
    system: str = attrs.field(default="", eq=False)  # Only for bug reports.

    @property
    def emulated(self) -> bool:
        return is_emulated(self.gpu)


@attrs.frozen(kw_only=True)
class Origin:
    """The user's model in which `check` met the bug."""

    model: str = ""  #: Its file
    sha256: str = ""  #: Its hash
    differing: str  #: The route that differed
    against: str  #: The primary route
    source: str = ""  #: What the primary route ran, if that was another model
    node: str = ""  #: The first node at which they part
    evidence: str  #: Why the stage is blamed
    known_as: str = ""  #: The same bug's id in seqfuzz's own corpus
    anonymised: bool = False  #: Whether names and weights were replaced


@functools.cache
def this_hardware(gpu: str | None, architecture: str = "") -> Hardware:
    """`architecture` is the worker's."""
    if architecture not in ("", platform.machine()):
        return Hardware(architecture, "", f"emulated on {platform.machine()}", gpu)
    cpuinfo = Path("/proc/cpuinfo")
    text = cpuinfo.read_text() if cpuinfo.exists() else ""
    flags = " ".join(flag for flag in _KERNEL_FLAGS if flag in text.split())
    name = re.search(r"model name\s*: (.+)", text)
    system = platform.system()
    with contextlib.suppress(OSError):
        system = platform.freedesktop_os_release()["PRETTY_NAME"]
    return Hardware(platform.machine(), flags, name[1] if name else "", gpu, system)


@attrs.frozen(eq=False, kw_only=True)
class Entry:
    """One bug.

    An entry is the file `corpus/STAGE/SLUG-ID.json`, with `"format": 1`. A higher one is refused,
    and fields at their default are left out. An array is a nested list, `{"empty": [0, 1, 1]}` for
    a shape without elements, or from 513 elements on `{"npz": "name"}`, in the `.npz` file beside.

    The JSON may have 8 MiB, the `.npz` 256 MiB unpacked, an array 2^24 elements and 5 axes, and a
    sequence 65,536 steps. A byte order mark, CRLF, the order of keys and the letter case of a
    status change nothing. Any other slip is refused with the file, the field and the fix. To stay
    quick, `list` checks a case's shapes only in the 100 files that were changed last.
    """

    id: str  #: Eight hex digits, from the stage, the symptom, and the features or the message
    title: str  #: Free text
    status: Status  #: `new` (unread), `open` (a real bug), `fixed`, `ignored` or `duplicate`
    note: str = ""  #: Free text, which opens a draft
    reason: str = ""  #: Why it has that status
    spec: str = ""  #: Where a specification or manual says what should happen
    upstream: str = ""  #: A link to the report
    duplicate_of: str = ""  #: The id of the entry that it repeats
    stage: str  #: What is blamed
    via: str = ""  #: The converter on whose output alone the blamed runtime fails
    route: str  #: Where the case ran
    device: Device  #: `CPU`, `GPU`, or `OTHER` for such as an NPU
    gpu_only: bool = False  #: The same runtime does not fail on the CPU
    lies_in: LiesIn | None = None  #: Of those: `compiling`, `shapes`, `state` or `kernel`
    flaky: bool = False  #: It did not fail in every fresh process
    #: `error`, `crash` or `timeout`, if the bug corrupts something and can end that way too
    also: frozenset[Verdict] = frozenset()
    uninitialised: bool = False  #: The wrong value varies with what memory held before
    shrunk: bool = True  #: False if time ran out. `reduce` or the next campaign finishes it.
    features: Features  #: What the bug needs. The case may have more.
    spared_by: Features = frozenset()  #: Features with which another operator gets the case right
    #: Its `name` (several are joined by `+`), the `finding` in words, and on how many
    #: `fresh_inputs` it held
    diagnosis: Diagnosis | None = None
    routes: dict[str, Verdict]  #: The verdict on each route that ran the case or hit the bug
    versions: dict[str, str]  #: Of the packages
    #: By package: `first_bad`, `last_bad`, `last_good`, `first_fixed` and `skipped`
    releases: dict[str, Bisection] | None = None
    #: `architecture`, `cpu_features`, `cpu`, `system`, and `gpu`, which begins with `emulated:` if
    #: it was
    hardware: Hardware
    machine: str = ""  #: In a cluster, the worker's name
    found: str = ""  #: When it was stored
    failure: Outcome  #: See below
    #: Up to 128 rows of step, time step (-1 for a state), error and budget, each of the element
    #: that is furthest out
    trace: Array | None = None
    origin: Origin | None = None  #: Of a finding of `check`; see below
    case: Case | UserCase  #: See below
    history: tuple[Case, ...] = ()  #: Cases that must run first in the same process

    @property
    def drawn(self) -> Case:
        """The case, for callers that have dealt with a user's one."""
        assert isinstance(self.case, Case)
        return self.case

    @property
    def is_by_chance(self) -> bool:
        """A race, or memory that was never written, need not end the same way twice."""
        return self.flaky or self.uninitialised

    @property
    def expected_dtype(self) -> str:
        return self.failure.expected_dtype or self.drawn.model.carrier(self.failure.tensor)

    @property
    def case_features(self) -> Features:
        return features_of(self.case) if isinstance(self.case, Case) else self.features

    @property
    def kind(self) -> Kind:
        failure = self.failure
        return _ENDINGS.get(failure.verdict) or Kind[(failure.wrong or Wrong.VALUES).name]

    @property
    def signature(self) -> Signature:
        symptom, diagnosis = Symptom.of(self.failure), self.diagnosis.name if self.diagnosis else ""
        return Signature(
            self.stage,
            symptom,
            self.features,
            self.gpu_only,
            self.via,
            self.also,
            diagnosis,
            needs_used_model=bool(self.history and isinstance(self.case, Case))
            and Failure(self.drawn, self.failure, self.history).needs_used_model(self.gpu_only),
            spared_by=self.spared_by,
            example=self.case if isinstance(self.case, Case) else None,
            outcome=self.failure,
        )

    def in_place_of(self, old: "Entry") -> "Entry":
        """This better record of a bug, with all that people added to the old one.

        One that is not finished either lacks the diagnosis and the other routes' verdicts, so it
        takes the place only of an entry that has none.
        """
        if not self.shrunk and (old.shrunk or old.diagnosis or old.routes.keys() - {old.route}):
            return old
        decided = ("status", "note", "reason", "spec", "upstream", "duplicate_of")
        kept = ("id", *decided, "also", "releases")
        is_ours = old.title in (old.signature.title, old.signature.short_title)
        title = self.title if is_ours else old.title
        is_same_case = encode(self.case, None) == encode(old.case, None)
        fields: dict[str, Any] = {name: getattr(old, name) for name in kept}
        fields |= {"found": old.found or self.found, "origin": self.origin or old.origin}
        routes = (old.routes if is_same_case else {}) | self.routes
        return attrs.evolve(self, title=title, routes=routes, **fields)

    def recorded_on(self, versions: dict[str, str]) -> bool:
        shared = versions.keys() & self.versions.keys()
        return bool(shared) and all(versions[name] == self.versions[name] for name in shared)

    def affects(self, versions: dict[str, str]) -> bool:
        """Whether these versions are known to have the bug."""
        bisected = (self.releases or {}).items()
        return self.recorded_on(versions) or any(
            releases.includes(versions[package])
            for package, releases in bisected
            if package in versions
        )

    def predates_fix(self, versions: dict[str, str]) -> bool:
        """Whether these are releases from before the fix, on which a fixed bug is no regression.

        The recorded versions prove nothing: a development tree keeps its number across a fix.
        """
        return any(
            releases.first_fixed and releases.includes(versions[package])
            for package, releases in (self.releases or {}).items()
            if package in versions
        )


def device_json(entry: Entry) -> dict[str, object]:
    hardware = entry.hardware
    return {"gpu": hardware.gpu, "emulated": hardware.emulated, "lies_in": entry.lies_in}
