"""What a client sends and gets back. Times are RFC 3339 strings, in UTC."""

from foureyes.client.values.controls import ErasurePreview, Hold, Key, PublishedWorkflow
from foureyes.client.values.evidence import Log, Summary
from foureyes.client.values.gates import Change, EarlierEffect, Gate
from foureyes.client.values.operations import (
    Activity,
    Backlog,
    DeadLetter,
    Halt,
    Receipt,
    RemainingHalts,
    StoredSubscription,
    Worker,
)
from foureyes.client.values.runs import (
    Pause,
    Request,
    Run,
    RunStep,
    RunWait,
    StepDetail,
    StepInput,
    Turn,
    standing,
)

__all__ = [
    "Activity",
    "Backlog",
    "Change",
    "DeadLetter",
    "EarlierEffect",
    "ErasurePreview",
    "Gate",
    "Halt",
    "Hold",
    "Key",
    "Log",
    "Pause",
    "PublishedWorkflow",
    "Receipt",
    "RemainingHalts",
    "Request",
    "Run",
    "RunStep",
    "RunWait",
    "StepDetail",
    "StepInput",
    "StoredSubscription",
    "Summary",
    "Turn",
    "Worker",
    "standing",
]
