"""Altering a bundle, with or without the audit agent's key."""

import json
from zipfile import ZipFile

import orjson

from foureyes.evidence import merkle
from foureyes.evidence.bundle import names_payload
from foureyes.evidence.notes import Checkpoint
from foureyes.records import GENESIS, line_hash
from foureyes_agents.auditing import signing


def member(path, name):
    with ZipFile(path) as bundle:
        return bundle.read(name)


def altered(path, **changes):
    """A copy in which each of these files, named without `.jsonl`, is what a function makes of its lines."""
    copy = path.with_name(f"altered-{path.name}")
    with ZipFile(path) as source, ZipFile(copy, "w") as target:
        for name in source.namelist():
            data, change = source.read(name), changes.get(name.partition(".")[0])
            target.writestr(name, b"".join(change(data.splitlines(True))) if change else data)
    return copy


def claiming(path, **claims):
    return altered(path, manifest=lambda lines: [json.dumps(json.loads(b"".join(lines)) | claims).encode()])


def rechained(records):
    """The lines of these records, numbered and linked as if they had always been so."""
    heads, lines = {}, []
    for record in records:
        seq, prev = heads.get(record["chain"], (0, GENESIS))
        lines.append(orjson.dumps({**record, "seq": seq + 1, "prev": prev}))
        heads[record["chain"]] = seq + 1, line_hash(lines[-1])
    return lines


def forged(path, witness, change):
    """A whole tenant's bundle, as a host that lied from the start would have had it sealed."""
    lines, payloads = (member(path, f"{name}.jsonl").splitlines(True) for name in ("records", "payloads"))
    digests = (json.loads(it)["payload_digest"] for it in lines if names_payload(it.rstrip()))
    by_digest = dict(zip(digests, payloads, strict=True))
    records = change([json.loads(it) for it in lines])
    tree = merkle.Frontier()
    for line in (lines := rechained(records)):
        tree.add(merkle.leaf_hash(line))
    return altered(
        path,
        records=lambda _: [it + b"\n" for it in lines],
        payloads=lambda _: [by_digest[it["payload_digest"]] for it in records if it["payload_digest"]],
        checkpoint=lambda _: [
            signing.sign(witness, Checkpoint(records[0]["tenant"], tree.size, tree.root)).encode()
        ],
    )
