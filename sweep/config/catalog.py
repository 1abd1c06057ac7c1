"""A table of named things that refuses any other name."""

from typing import NoReturn

from sweep.base.errors import InputError


class Catalog[Entry](dict[str, Entry]):
    def __init__(self, kind: str, entries: dict[str, Entry]) -> None:
        super().__init__(entries)
        self._kind = kind

    def __missing__(self, name: str) -> NoReturn:
        raise InputError(f"{name} is no known {self._kind}. There are: {', '.join(self)}.")

    def known(self, name: str) -> str:
        """As a field's validator, whose error then names the file and the key."""
        if name.lower() not in self:
            raise ValueError(f"must be one of {', '.join(self)}")
        return name.lower()
