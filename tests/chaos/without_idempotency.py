"""The `foureyes` command, with workers that do things twice. For `--entry`.

Each attempt at an effect has a new key, and a model call that is on record is sent again all the same.
"""

from foureyes import StepContext
from foureyes_agents.models.recorded import RecordedClient
from foureyes_cli.main import main

begin, call = StepContext.__init__, RecordedClient._call


def begin_afresh(self, *arguments):
    begin(self, *arguments)
    if self._step.effect:
        self.idempotency_key += f".{self.attempt}"


async def call_again(self, messages, *arguments):
    reply = await call(self, messages, *arguments)
    if id(messages) not in self._unrecorded:
        await self._send(messages, *arguments)
    return reply


StepContext.__init__, RecordedClient._call = begin_afresh, call_again

main()
