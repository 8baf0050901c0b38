"""One case to draw and judge, and which of a campaign's cases are one shard's."""

import re
import zlib
from typing import ClassVar, Self

import attrs

from seqfuzz.fuzz.errors import BadInput
from seqfuzz.strategies.data.codec import STORED_AS
from seqfuzz.strategies.features import Features


@attrs.frozen
class Job:
    RETIRED: ClassVar = ("parent",)

    route: str
    index: int
    also_on: tuple[str, ...] = attrs.field(default=(), metadata={STORED_AS: "guests"})
    aim: Features = frozenset()
    avoid: tuple[int, ...] = ()
    more_scripts: int = 0  # For its model, on each route that has then compiled it already.

    def key(self, seed: int) -> str:
        """What the case is drawn from."""
        return f"{seed}/{self.route}/{self.index}"


@attrs.frozen
class Shard:
    """Every `count`th case of each route."""

    number: int = attrs.field(default=1)
    count: int = 1

    @number.validator
    def _check(self, _: object, number: int) -> None:
        if not 1 <= number <= self.count:
            raise ValueError(f"there is no shard {self}")

    @classmethod
    def parse(cls, text: str) -> Self:
        parts = re.fullmatch(r"\s*(\d{1,5})\s*/\s*(\d{1,5})\s*", text, re.ASCII)
        if not parts or not 1 <= int(parts[1]) <= int(parts[2]):
            raise BadInput(f"--shard takes one of 1/8 to 8/8, or the like, and not {text!r}")
        return cls(int(parts[1]), int(parts[2]))

    def __str__(self) -> str:
        return f"{self.number}/{self.count}"

    def index(self, route: str, position: int) -> int:
        """Routes start at different shards, so that none goes empty when each has few cases."""
        first = (self.number - 1 + zlib.crc32(route.encode())) % self.count
        return first + position * self.count

    def position(self, index: int) -> int:
        return index // self.count

    def share(self, route: str, cases: int) -> int:
        return len(range(self.index(route, 0), cases, self.count))
