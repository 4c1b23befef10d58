"""A payload as its difference from an earlier one, its base.

The difference is how many first bytes the two share, and the rest of the payload, its tail. The tail is a
Zstandard frame whose dictionary is the end of the base. So a conversation that only grows is rebuilt by
joining tails, and one that has changed near its start still refers to the text that it repeats.
"""

from typing import NamedTuple

import zstandard

from foureyes import limits

CONTEXT_BYTES = 8_192
"""The dictionary begins this far before the tail. It is part of the stored format."""
_ROW_COST = limits.REBUILD_BYTES // limits.REBUILD_ROWS
_PROBES, _PROBE_BYTES, _PROBE_REACH = 8, 48, 65_536


class Difference(NamedTuple):
    base: str
    """Its digest."""
    shared: int
    frame: bytes


class Overlap(NamedTuple):
    """The bytes of an earlier body that a later one repeats."""

    shared: int
    moved: int
    """After the shared start. It is an estimate."""


def overlap(base: bytes, body: bytes) -> Overlap:
    shared, end, view = 0, min(len(base), len(body)), memoryview(base)
    while shared < end:
        middle = (shared + end + 1) // 2
        if body.startswith(view[shared:middle], shared):
            shared = middle
        else:
            end = middle - 1
    stride, found = (len(base) - shared) // _PROBES, 0
    for number in range(_PROBES):
        at = shared + number * stride + stride // 2
        found += body.find(base[at : at + _PROBE_BYTES], max(at - _PROBE_REACH, 0), at + _PROBE_REACH) >= 0
    return Overlap(shared, found * stride)


def dictionary_start(shared: int) -> int:
    return max(shared - CONTEXT_BYTES, 0)


def cost_of(dictionary_bytes: int, tail_bytes: int) -> int:
    """Of decompressing one row. The rows of a payload and its bases may cost `REBUILD_BYTES` in all."""
    return _ROW_COST + dictionary_bytes + tail_bytes


def compress(dictionary: bytes, tail: bytes) -> bytes:
    # A level's own window and tables would forget the start of a large dictionary.
    bits = max((len(dictionary) + len(tail)).bit_length(), 14)
    parameters = zstandard.ZstdCompressionParameters(
        strategy=zstandard.STRATEGY_DFAST,
        window_log=bits,
        hash_log=min(bits - 2, 20),
        chain_log=min(bits - 2, 20),
        min_match=5,
    )
    return zstandard.ZstdCompressor(dict_data=_raw(dictionary), compression_params=parameters).compress(tail)


def decompress(dictionary: bytes, frame: bytes) -> bytes | None:
    """`None` unless it is a sound frame of at most `PAYLOAD_BYTES`."""
    try:
        if 0 <= zstandard.frame_content_size(frame) <= limits.PAYLOAD_BYTES:
            return zstandard.ZstdDecompressor(dict_data=_raw(dictionary)).decompress(frame)
    except zstandard.ZstdError:
        pass
    return None


def _raw(dictionary: bytes) -> zstandard.ZstdCompressionDict:
    return zstandard.ZstdCompressionDict(dictionary, dict_type=zstandard.DICT_TYPE_RAWCONTENT)
