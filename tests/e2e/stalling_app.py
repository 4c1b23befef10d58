"""The real limit-change app, in a worker that does not start while the file E2E_STALL_FILE exists.

The dev stack replaces a dead worker at once, so this is how a test keeps one down.
"""

import os
import time

from foureyes_examples.limit_change import app

__all__ = ["app"]

while os.path.exists(os.environ.get("E2E_STALL_FILE", "")):
    time.sleep(0.02)
