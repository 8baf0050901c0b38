"""What a command holds in memory."""

import psutil


def held_by(process: psutil.Process) -> int:
    """The proportional set size of the process and all that it has started, in bytes."""
    family = (process, *process.children(recursive=True))
    return int(sum(member.memory_full_info().pss for member in family))
