"""Every RPC that a host serves."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from autogen_ext.runtimes.grpc.protos import agent_worker_pb2

from foureyes_host.api.autogen.service import AgentRpc
from foureyes_host.api.guard import Route
from foureyes_host.api.intake import Intake
from foureyes_host.api.services.backtests import Backtests
from foureyes_host.api.services.dead_letters import DeadLetters
from foureyes_host.api.services.erasure import Retention
from foureyes_host.api.services.files import Files
from foureyes_host.api.services.forks import Forks
from foureyes_host.api.services.gates import Gates
from foureyes_host.api.services.halts import Halts
from foureyes_host.api.services.keys import Keys
from foureyes_host.api.services.oversight import Oversight
from foureyes_host.api.services.overview import Overview
from foureyes_host.api.services.people import People
from foureyes_host.api.services.records import Records
from foureyes_host.api.services.runs import Runs
from foureyes_host.api.services.schedules import Schedules
from foureyes_host.api.services.seals import Seals
from foureyes_host.api.services.sharing import Sharing
from foureyes_host.api.services.signers import Signers
from foureyes_host.api.services.steps import Steps
from foureyes_host.api.services.subscriptions import Subscriptions
from foureyes_host.api.services.waits import Waits
from foureyes_host.api.services.workers import Workers
from foureyes_host.api.services.workflows import Workflows
from foureyes_host.core import Core
from foureyes_protos import (
    admin_pb2,
    backtests_pb2,
    files_pb2,
    oversight_pb2,
    overview_pb2,
    people_pb2,
    records_pb2,
    runs_pb2,
    schedules_pb2,
    signers_pb2,
    steps_pb2,
    workers_pb2,
)

_SERVICES: Mapping[Any, Iterable[Callable[[Core], object]]] = {
    runs_pb2: (Runs, Forks, Gates, Waits, DeadLetters, Halts),
    steps_pb2: (Steps,),
    oversight_pb2: (Oversight,),
    overview_pb2: (Overview,),
    files_pb2: (Files,),
    records_pb2: (Records, Seals),
    admin_pb2: (Workflows, Keys, Retention, Subscriptions),
    people_pb2: (People, Sharing),
    backtests_pb2: (Backtests,),
    schedules_pb2: (Schedules,),
    signers_pb2: (Signers,),
    workers_pb2: (Workers,),
    agent_worker_pb2: (AgentRpc,),
}


def routes(core: Core) -> Iterator[Route]:
    requests, answers = Intake(), Intake()
    for module, kinds in _SERVICES.items():
        services = {type(service).__name__: service for service in (kind(core) for kind in kinds)}
        for name, descriptor in module.DESCRIPTOR.services_by_name.items():
            for method in descriptor.methods:
                yield Route(core, services[name], method, requests, answers)
