"""The private Postgres, as a service that the supervisor can bring back."""

import os

from foureyes.errors import Unavailable
from foureyes_local.postgres import PrivatePostgres


class SupervisedPostgres:
    name = "postgres"

    def __init__(self, postgres: PrivatePostgres) -> None:
        self._postgres = postgres

    def start(self) -> None:
        self._postgres.stop()
        self._postgres.start()

    def is_running(self) -> bool:
        try:
            return os.waitpid(self._postgres.pid, os.WNOHANG) == (0, 0)
        except (ChildProcessError, Unavailable):
            return False

    def is_ready(self) -> bool:
        return True  # `start` waits for it.

    def cause_of_death(self) -> str:
        return "postgres.log has the cause"
