"""Standard output and error that may be closed under us, by `| head` or with a terminal."""

import errno
import io
import sys
from typing import Any


class _Unheard(io.FileIO):
    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError as error:
            if error.errno not in (errno.EPIPE, errno.EIO):
                raise
            return len(data)


def outlive_closed_output() -> None:
    """For a process that is ours."""
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name)
        if stream is getattr(sys, f"__{name}__") and isinstance(
            getattr(stream.buffer, "raw", stream.buffer), io.FileIO
        ):
            stream.flush()
            raw = io.BufferedWriter(_Unheard(stream.fileno(), "w", closefd=False))
            setattr(sys, name, io.TextIOWrapper(raw, stream.encoding, "backslashreplace", line_buffering=True))
