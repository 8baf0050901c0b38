"""What each stage of a route declares: its packages, its limits and its options."""

from enum import StrEnum

import attrs

from seqfuzz.strategies.features import Feature, Features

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
    offers: tuple[Feature, ...] = ()  # Features whose rule `is_special`, which it can take.
    needs: tuple[Feature, ...] = ()  # It would have nothing to do on a case without these.
    environment: tuple[tuple[str, str], ...] = ()  # Set before any import.
    versions: tuple[str, ...] = ()  # Requirements, where other versions are another system.
    programs: tuple[str, ...] = ()  # What it needs on the path.
    legacy: bool = False  # Whether it is abandoned, and so needs the legacy environment.
    is_reference: bool = False  # Whether it defines a format, and is not meant to serve models.
    cpu_only: bool = False
    slowness: int = 1  # How many times the timeout its work may take.
    sources: tuple[str, ...] = ()  # The files from which its code is pasted into programs.
    code: str = ""  # What binds `plugin` to a plugin's module.
    # Its groups find the lines that give the root cause in the text of an exception.
    cause: str = FIRST_LINE
