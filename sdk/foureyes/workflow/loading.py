"""Finding the app that a command names."""

import importlib
import os
import sys
from traceback import walk_tb

from foureyes.errors import InvalidInput
from foureyes.workflow.app import App
from foureyes.workflow.gateway import load_gateway

_NOT_AN_APP = sys.stdlib_module_names | {"foureyes", "foureyes_agents", "autogen_core"}


def load_app(reference: str) -> App:
    """Import `module` or `module:attribute`, from the current folder or from what is installed.

    A YAML file is a gateway's.
    """
    if reference.lower().endswith((".yaml", ".yml")):
        return load_gateway(reference)
    module_name, _, attribute = reference.partition(":")
    if not all(part.isidentifier() for part in module_name.split(".")) or module_name.endswith(".py"):
        raise InvalidInput(f"'{reference}' is not a module's name. Write it as in `import`, such as my_app.")
    if os.getcwd() not in sys.path:
        sys.path.insert(0, os.getcwd())
    try:
        module = importlib.import_module(module_name)
    except Exception as error:
        raise InvalidInput(
            f"The app '{reference}' cannot be imported: {type(error).__name__}: {error}{place_of(error)}"
        ) from error
    app = getattr(module, attribute or "app", None)
    if not isinstance(app, App):
        raise InvalidInput(f"The module '{module_name}' has no App named '{attribute or 'app'}'.")
    return app


def place_of(error: BaseException) -> str:
    """The last line of an app's own that the error came through, to put after its name. It may have none."""
    lines = [
        (frame.f_code.co_filename, line)
        for frame, line in walk_tb(error.__traceback__)
        if str(frame.f_globals.get("__name__")).partition(".")[0] not in _NOT_AN_APP
    ]
    own = [it for it in lines if "site-packages" not in it[0]] or lines[:1]  # an app may be installed too
    return " ({}, line {})".format(*own[-1]) if own else ""
