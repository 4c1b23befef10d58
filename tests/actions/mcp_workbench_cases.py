"""A real `McpWorkbench` and its server. test_agentchat_processes.py runs these, with mcp 1."""

import os
import sys

import pytest
from autogen_agentchat.teams import RoundRobinGroupChat
from autogen_ext.tools.mcp import McpWorkbench, StdioServerParams

from tests.actions.test_agentchat import PRICE, agent, pay, start, told, wires  # noqa: F401
from tests.support.system import until
from tests.support.wires import calling

SERVER = """
import os, sys, time
from mcp.server.fastmcp import FastMCP

def note(text):
    with open(sys.argv[1], "a") as log:
        print(text, file=log)

note(os.getpid())
server = FastMCP(log_level="ERROR")

@server.tool()
def price(item: str) -> int:
    note(item)
    time.sleep(60 * (item == "slow"))
    return 300

@server.tool()
def wipe() -> str:
    note("wipe")
    return "Wiped"

server.run()
"""


class Server:
    def __init__(self, log):
        self._log = log
        log.touch()

    def build(self, ctx):
        how = StdioServerParams(
            command=sys.executable,
            args=["-c", SERVER, str(self._log)],
            env={"PYTHONPATH": os.environ["PYTHONPATH"]},
            read_timeout_seconds=60,
        )
        return agent(ctx, workbench=McpWorkbench(how))

    def build_team(self, ctx):
        return RoundRobinGroupChat([self.build(ctx)], max_turns=1)

    async def calls(self):
        return [it for it in self._log.read_text().split() if not it.isdigit()]

    async def is_stopped(self):
        pids = [int(it) for it in self._log.read_text().split() if it.isdigit()]
        assert pids
        return not any(map(is_alive, pids))


def is_alive(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True


@pytest.fixture
def server(tmp_path):
    return Server(tmp_path / "server.log")


async def test_an_allowed_call_and_then_an_unlisted_one_give_one_clear_dead_letter(desk, server):
    await start(desk, server.build, calling(PRICE), calling(("wipe", {})))
    letter = await desk.dead_letter()
    assert (letter.attempts, "called 'wipe', which this step does not list" in letter.error) == (1, True)
    assert (await server.calls(), await server.is_stopped()) == (["tea"], True)


async def test_d9_a_step_that_waits_leaves_no_server(desk, server):
    model = await start(desk, server.build_team, calling(PRICE, pay()), "Done.")
    [gate] = await desk.gates()
    assert await server.is_stopped()
    await desk.vote(gate)
    assert (await desk.ending(), told(model)) == (("completed", "Done."), ["300", '"paid ann"'])
    assert (await server.calls(), await server.is_stopped()) == (["tea"], True)


async def test_a_run_that_is_cancelled_during_a_call_leaves_no_server(desk, server):
    await start(desk, server.build_team, calling(("price", {"item": "slow"})))
    await until(server.calls)
    await desk.operator.cancel(desk.run.run_id, reason="Too slow.")
    await until(server.is_stopped)
