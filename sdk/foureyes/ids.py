"""Identifiers. They sort by time, which keeps the ends of indexes hot and lists in order."""

import os
import time
from typing import NamedTuple


def new_id() -> str:
    return f"{time.time_ns() // 1000:013x}{os.urandom(6).hex()}"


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
