"""For schemathesis, which cannot guess a name. Most of those that it makes up become real ones."""

import json
import os
import re
import zlib

import schemathesis

NAMES = json.loads(os.environ["REAL_NAMES"])


@schemathesis.hook
def before_call(context, case, kwargs):
    for part in (case.path_parameters, case.query, case.body):
        for key in part.keys() & NAMES if isinstance(part, dict) else ():
            if isinstance(part[key], str) and zlib.crc32(ascii(part[key]).encode()) % 4:
                part[key] = NAMES[key]
    if case.path.endswith("/progress") and re.fullmatch("[0-9a-f]{25}", str(case.path_parameters["run_id"])):
        case.path_parameters["run_id"] = NAMES["paid_run_id"]  # an open run's stream would never end
