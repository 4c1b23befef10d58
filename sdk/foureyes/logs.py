"""JSON logs on standard error. They hold identifiers and error types, and never business data."""

import logging
import sys
import traceback

import structlog
from structlog.typing import EventDict, WrappedLogger

# These write whole prompts, messages and URLs at INFO, and some errors with the data that caused them.
_TALKATIVE = ("autogen_core", "autogen_agentchat", "autogen_ext", "openai", "httpx", "httpx2")


def configure(service: str) -> None:
    stamp = [
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso", utc=True, key="ts"),
    ]
    render = [_without_message, structlog.processors.JSONRenderer()]
    structlog.contextvars.bind_contextvars(service=service)
    structlog.configure(
        processors=[structlog.contextvars.merge_contextvars, *stamp, *render],  # type: ignore[list-item]
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
        wrapper_class=structlog.make_filtering_bound_logger(logging.INFO),
    )
    handler = logging.StreamHandler()
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            foreign_pre_chain=[*stamp, _first_line],  # type: ignore[list-item]
            processors=[structlog.stdlib.ProcessorFormatter.remove_processors_meta, *render],  # type: ignore[list-item]
        )
    )
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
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
