"""Seconds of processor time to mask one payload of the largest size, for the costliest contents known.

python benchmarks/masking.py [--mib 4]
"""

import argparse
import json
import time
from collections.abc import Iterator

import orjson

from foureyes import limits
from foureyes.privacy.masking import MASKED_JSON, mask

_TEXTS = [
    *(
        "Plain words, with no key. ",
        "é",
        "4444 ",
        "4111111111111111 ",
        "DE89 ",
        "aa11 ",
        "+1 ",
        "415-555-0132 ",
    ),
    *("a@b.cc ", "a", "1.", "a'", "eyJa.", "://a:", 'secret: "', "sk-", "tel 0", "bearer ", "\\"),
]
_VALUES = [1, [], 4111111111111111, "a", "é", "a@b", "a@b.cc", "key", "aa11", "20240115", {"a": "b"}]
_EVERY_SIGN = "key aa11 12345678 a@"
"""So that no detector can skip the payload."""


def _payloads(size: int) -> Iterator[tuple[str, bytes]]:
    for unit in _TEXTS:
        yield f"text of {unit!r}", orjson.dumps(_EVERY_SIGN + unit * (size // (len(orjson.dumps(unit)) - 2)))
    for value in _VALUES:
        yield (
            f"list of {value!r}",
            orjson.dumps([_EVERY_SIGN, *[value] * (size // (len(orjson.dumps(value)) + 1))]),
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mib", type=float, default=limits.PAYLOAD_BYTES / limits.MIB)
    for name, body in _payloads(int(parser.parse_args().mib * limits.MIB)):
        started = time.process_time()
        is_whole = mask(body) == MASKED_JSON
        seconds = round(time.process_time() - started, 2)
        print(json.dumps({"payload": name, "seconds": seconds, "hidden_whole": is_whole}), flush=True)
