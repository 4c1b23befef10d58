"""A host that takes the archiver's turns, and is killed at the stage that its first argument names."""

import asyncio
import os
import signal
import sys
from datetime import timedelta

from foureyes import places
from foureyes_host.archiving import archiver
from foureyes_host.core import Core
from foureyes_host.settings import HostSettings
from foureyes_host.store.queries import Queries


def die(*_):
    os.kill(os.getpid(), signal.SIGKILL)


def die_after_query(wanted):
    async def fetch(self, name, *arguments):
        rows = await original(self, name, *arguments)
        return die() if name == wanted else rows

    original, Queries.fetch, Queries.execute = Queries.fetch, fetch, fetch


STAGES = {
    "noted": lambda: die_after_query("put_loose_file"),
    "writing": lambda: setattr(os, "link", die),
    "written": lambda: die_after_query("keep_loose_file"),
    "removing": lambda: die_after_query("remove_archived"),
    "removed": lambda: setattr(archiver, "move_a_file", die),
    "replacing": lambda: die_after_query("erase_archived_tags"),
    "deleting": lambda: setattr(places._Folder, "remove", die),
}


async def main(stage, url, place, seconds):
    STAGES[stage]()
    core = Core(HostSettings(database_url=url, archive_place=place, lease_seconds=0.3, poll_seconds=0.05))
    core.database.clock_offset = timedelta(seconds=float(seconds))
    async with core:
        await asyncio.sleep(60)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
