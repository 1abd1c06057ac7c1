"""Noticing operations that have no deterministic form on a GPU. A user's module may hold one."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

_WARNING = r"(\S+) (?:does not have a deterministic implementation|.*defaults to a non-deterministic algorithm)"


@contextmanager
def watching_exactness() -> Iterator[list[str]]:
    """Afterwards, the list says why the work inside is not exact. Torch warns of that at every step, so it is muted."""
    reasons: list[str] = []
    with warnings.catch_warnings(record=True, action="always") as seen:
        yield reasons
    found = (re.match(_WARNING, str(warning.message)) for warning in seen)
    reasons += dict.fromkeys(f"{match[1]} has no deterministic form" for match in found if match)
    warnings.filterwarnings("ignore", _WARNING)
