"""JSON logs on standard error. They hold identifiers and error types, and never business data."""

import logging
import sys
import traceback

import structlog
from structlog.typing import EventDict, Processor, WrappedLogger

# These write whole prompts, messages and URLs at INFO, and some errors with the data that caused them.
_TALKATIVE = ("autogen_core", "autogen_agentchat", "autogen_ext", "openai", "httpx", "httpx2")


def get_logger() -> structlog.stdlib.BoundLogger:
    """Writes to the standard logger `foureyes`, whatever a program has made of structlog's own settings."""
    processors = [
        structlog.stdlib.filter_by_level,
        structlog.contextvars.merge_contextvars,
        *_STAMP,
        *_RENDER,
    ]
    return structlog.stdlib.BoundLogger(logging.getLogger("foureyes"), processors, {})


def configure(service: str) -> None:
    structlog.contextvars.bind_contextvars(service=service)
    own = logging.getLogger("foureyes")
    own.handlers, own.propagate = [logging.StreamHandler()], False
    own.setLevel(logging.INFO)
    others = logging.StreamHandler()
    others.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            foreign_pre_chain=[*_STAMP, _first_line],
            processors=[structlog.stdlib.ProcessorFormatter.remove_processors_meta, *_RENDER],
        )
    )
    logging.basicConfig(handlers=[others], level=logging.WARNING, force=True)
    for name in _TALKATIVE:
        logging.getLogger(name).setLevel(logging.CRITICAL)


def _first_line(_: WrappedLogger, __: str, event: EventDict) -> EventDict:
    """asyncio follows its first line with the repr of a task, which holds its result or its error."""
    event["event"] = str(event["event"]).partition("\n")[0]
    return event


def _without_message(_: WrappedLogger, __: str, event: EventDict) -> EventDict:
    """Give an exception's type and where it was raised. Its message may quote business data."""
    info = event.pop("exc_info", None)
    error = sys.exception() if info is True else info[1] if isinstance(info, tuple) else info
    if isinstance(error, BaseException):
        event["error"] = type(error).__name__
        event["stack"] = [
            f"{frame.f_code.co_filename}:{line} {frame.f_code.co_name}"
            for frame, line in traceback.walk_tb(error.__traceback__)
        ][-8:]
    return event


_STAMP: list[Processor] = [
    structlog.processors.add_log_level,
    structlog.processors.TimeStamper(fmt="iso", utc=True, key="ts"),
]
_RENDER: list[Processor] = [_without_message, structlog.processors.JSONRenderer()]
