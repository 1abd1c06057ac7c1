"""The base of every value that is read from a user or stored."""

from pydantic import BaseModel, ConfigDict


class Record(BaseModel):
    """Frozen, typed, and strict about its keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)
