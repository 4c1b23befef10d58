"""Ports for a test that must name one before anything listens on it."""

import itertools
import os
from contextlib import suppress

from foureyes.errors import Unavailable
from foureyes_local import ports

# The system gives out ports from 32768 up, so it could give one of those to another socket in the meantime.
# Each of pytest's processes takes its own thousand from below that.
_FIRST = 20_000 + int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw")) % 12 * 1_000
_TURNS = itertools.cycle(range(_FIRST, _FIRST + 1_000))


def free_port():
    for port in itertools.islice(_TURNS, 1_000):
        with suppress(Unavailable), ports.reserve(port):
            return port
    raise AssertionError(f"None of the 1,000 ports from {_FIRST} is free.")
