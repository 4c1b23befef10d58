"""A worker process with one stateful counter, for a test to kill."""

import asyncio
from dataclasses import dataclass

from autogen_core import MessageContext, RoutedAgent, TopicId, message_handler, type_subscription

from foureyes_workers import DurableRuntime


@dataclass
class Tick:
    number: int


@type_subscription("ticks")
class Counter(RoutedAgent):
    def __init__(self):
        super().__init__("Counts, and announces each count.")
        self.count = self.out_of_order = 0

    @message_handler
    async def on_tick(self, message: Tick, ctx: MessageContext) -> None:
        self.count += 1
        self.out_of_order += message.number != self.count
        await self.publish_message(Tick(self.count), TopicId("counts", "default"))

    async def save_state(self):
        return {"count": self.count, "out_of_order": self.out_of_order}

    async def load_state(self, state):
        self.count, self.out_of_order = state["count"], state["out_of_order"]


async def main():
    runtime = DurableRuntime(stateful=["counter"])
    await Counter.register(runtime, "counter", Counter)
    await runtime.start()
    print("ready", flush=True)
    await runtime.stop_when_signal()


if __name__ == "__main__":
    asyncio.run(main())
