"""Identifiers. They sort by time, which keeps the ends of indexes hot and lists in order."""

import os
import re
import time
from datetime import UTC, datetime
from typing import NamedTuple

UNDO = "-undo"
"""Ends the name of the skill that undoes an effect."""


def new_id(at: datetime | None = None) -> str:
    return id_prefix(at) + os.urandom(6).hex()


def is_id(text: str) -> bool:
    return re.fullmatch("[0-9a-f]{25}", text) is not None


def time_of(id: str) -> datetime:
    return datetime.fromtimestamp(int(id[:13], 16) / 1_000_000, UTC)


def id_prefix(at: datetime | None) -> str:
    """What the ids of a moment start with."""
    microseconds = time.time_ns() // 1000 if at is None else round(at.timestamp() * 1_000_000)
    return f"{min(max(microseconds, 0), 16**13 - 1):013x}"


class StepId(NamedTuple):
    """Names one round of one node in a run. As text it is also the id of that step's delivery or gate."""

    run_id: str
    name: str
    round: int

    def __str__(self) -> str:
        return f"{self.run_id}.{self.name}.{self.round}"

    @classmethod
    def parse(cls, text: str) -> "StepId | None":
        parts = text.split(".")
        if len(parts) != 3 or not (parts[2].isascii() and parts[2].isdigit() and len(parts[2]) < 10):
            return None
        return cls(parts[0], parts[1], int(parts[2]))


def node_name(step_id: str) -> str:
    """A spawned step's name is its node's, then a dash and its number."""
    return step_id.split(".")[1].partition("-")[0]
