"""The entry point, and the one place where an error becomes a sentence and an exit status."""

import io
import os
import sys
from typing import NoReturn

from foureyes.errors import FoureyesError
from foureyes.text.escaping import escape
from foureyes_cli.usage import WrongUsage


def main() -> NoReturn:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        # Imported here, so that a Ctrl-C during start-up is handled like any other.
        from foureyes_cli.commands import dispatch

        status = dispatch(sys.argv[1:])
        sys.stdout.flush()
    except WrongUsage as error:
        _fail(str(error), 2)
    except FoureyesError as error:
        _fail(str(error))
    except KeyboardInterrupt as interruption:
        _fail(" ".join(["Interrupted.", *getattr(interruption, "__notes__", [])]))
    except BrokenPipeError:
        _fail("The output was closed before all of it was written.")
    except OSError as error:
        subject = f"{error.filename} cannot be used" if error.filename else "The command could not finish"
        _fail(f"{subject}: {error.strerror or error}.")
    except Exception as error:
        if os.environ.get("FOUREYES_DEBUG"):
            raise
        _fail(f"Unexpected {type(error).__name__}: {error}. Set FOUREYES_DEBUG=1 to see where.")
    sys.exit(status)


def _fail(sentence: str, status: int = 1) -> NoReturn:
    for stream, text in ((sys.stdout, ""), (sys.stderr, escape(sentence) + "\n")):
        try:
            stream.write(text)
            stream.flush()
        except OSError:
            # Python would flush it again on exit, and complain.
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    sys.exit(status)
