"""Every operation, by subject."""

from foureyes_api.operation import Operation
from foureyes_api.routes import (
    backtests,
    bulk,
    files,
    forks,
    gates,
    interventions,
    oversight,
    people,
    progress,
    records,
    runs,
    schedules,
    signers,
    waits,
)

OPERATIONS = [
    it
    for module in (
        runs,
        progress,
        gates,
        people,
        signers,
        waits,
        files,
        interventions,
        forks,
        bulk,
        schedules,
        backtests,
        records,
        oversight,
    )
    for it in vars(module).values()
    if isinstance(it, Operation)
]
