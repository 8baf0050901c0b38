"""Find where a run of bad releases ends, when some releases cannot be judged."""

from collections.abc import Callable, Sequence
from typing import TypeVar

T = TypeVar("T")

# Old releases stop working with today's packages for good, so the search does not try them all.
SKIPS_IN_A_ROW = 3

IsBad = Callable[[T], bool | None]  # None for a release that cannot be judged.


def edge(releases: Sequence[T], is_bad: IsBad[T], far_end_first: bool) -> tuple[T, T | None]:
    """The releases lead away from a bad one. Return the last bad one, and the good one after it."""
    answers: dict[int, bool | None] = {0: True}
    while True:
        good = min((at for at, bad in answers.items() if bad is False), default=len(releases))
        last_bad = max(at for at, bad in answers.items() if bad and at < good)
        untried = [at for at in range(last_bad + 1, good) if at not in answers]
        skipped = sorted(at for at in answers if at > last_bad)
        if good < len(releases):
            choice = untried[len(untried) // 2] if untried else None
        elif far_end_first and untried and len(skipped) < SKIPS_IN_A_ROW:
            choice = untried[-1]
        else:
            choice = _outwards(last_bad, untried, skipped)
        if choice is None:
            return releases[last_bad], releases[good] if good < len(releases) else None
        answers[choice] = is_bad(releases[choice])


def _outwards(last_bad: int, untried: list[int], skipped: list[int]) -> int | None:
    """No good release is known yet. Take ever longer strides, and back off from a skip."""
    if not untried:
        return None
    if not skipped:
        return min(2 * last_bad + 1, untried[-1])
    if nearer := [at for at in untried if at < skipped[0]]:
        return nearer[len(nearer) // 2]
    if untried[0] - last_bad <= SKIPS_IN_A_ROW:
        return untried[0]
    # One look beyond the gap, in case the releases there work again.
    return untried[len(untried) // 2] if skipped[-1] < untried[0] else None
