"""The errors that a caller of the Python API can get."""


class SeqfuzzError(Exception):
    """Nothing could be judged: an argument is wrong, a runtime is missing, or seqfuzz failed."""


class InvalidCase(SeqfuzzError, ValueError):
    """The message says which part of the case is wrong."""


def require(condition: object, problem: str) -> None:
    if not condition:
        raise InvalidCase(problem)
