"""For runtimes whose exceptions say only that they failed, and whose reasons go to stderr."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Callable

if TYPE_CHECKING:
    import os
    import tempfile


def logged(action: Callable[[], Any], failure: Callable[[str, str], Exception]) -> Any:
    """`failure` makes an exception from the log and the runtime's own message."""
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        stderr = os.dup(2)
        os.dup2(log.fileno(), 2)
        try:
            return action()
        except RuntimeError as error:
            log.seek(0)
            text, message = log.read(), str(error)
        finally:
            os.dup2(stderr, 2)
            os.close(stderr)
    raise failure(text, message)
