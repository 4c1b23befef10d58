import json
from base64 import b64decode
from hashlib import sha256

import pytest

from foureyes.evidence import merkle

LEAVES = [merkle.leaf_hash(b"%d" % number) for number in range(600)]


def tree_hash(leaves):
    """As RFC 6962 defines it."""
    if len(leaves) < 2:
        return leaves[0] if leaves else sha256().digest()
    half = max(2**power for power in range(20) if 2**power < len(leaves))
    return sha256(b"\1" + tree_hash(leaves[:half]) + tree_hash(leaves[half:])).digest()


def hashes(spans):
    return [tree_hash(LEAVES[start:end]) for start, end in spans]


def flipped(proof):
    return ([*proof[:at], bytes(32), *proof[at + 1 :]] for at in range(len(proof)))


def test_a_frontier_gives_the_root_and_the_large_subtrees():
    tree = merkle.Frontier()
    for size in range(len(LEAVES)):
        assert (size % 37 and size > 40) or tree.root == tree_hash(LEAVES[:size])
        tree.add(LEAVES[size])
    spans = [(at, at + size) for size in (64, 128, 256, 512) for at in range(0, len(LEAVES) - size + 1, size)]
    assert tree.kept == dict(zip(spans, hashes(spans), strict=True))


@pytest.mark.parametrize("size", [*range(1, 18), 31, 32, 33])
def test_every_proof_holds_and_none_that_is_altered(size):
    root = tree_hash(LEAVES[:size])
    for index in range(size):
        proof = hashes(merkle.inclusion_spans(index, size))
        assert merkle.is_included(LEAVES[index], index, size, proof, root)
        assert not merkle.is_included(LEAVES[index + 1], index, size, proof, root)
        assert not any(merkle.is_included(LEAVES[index], index, size, it, root) for it in flipped(proof))

        old, proof = tree_hash(LEAVES[: index + 1]), hashes(merkle.consistency_spans(index + 1, size))
        assert merkle.is_consistent(index + 1, old, size, root, proof)
        assert not merkle.is_consistent(index + 1, bytes(32), size, root, proof)
        assert not any(merkle.is_consistent(index + 1, old, size, root, it) for it in flipped(proof))

        tree = merkle.Frontier(index, hashes(merkle.subtrees(0, index)))
        for start, end in merkle.subtrees(index, size):
            tree.add(tree_hash(LEAVES[start:end]), end - start)
        assert tree.root == root


def test_the_published_cases_give_their_answers(outside_data):
    """From transparency-dev/merkle, under the Apache License 2.0."""
    checks = {
        "inclusion": (merkle.is_included, ["leafHash", "leafIdx", "treeSize", "proof", "root"]),
        "consistency": (merkle.is_consistent, ["size1", "root1", "size2", "root2", "proof"]),
    }

    def decoded(value):
        return (
            value
            if isinstance(value, int)
            else b64decode(value)
            if isinstance(value, str)
            else list(map(decoded, value or []))
        )

    answers = [
        (case["desc"], check(*(decoded(case[name]) for name in names)) != case["wantErr"])
        for kind, (check, names) in checks.items()
        for case in map(json.loads, (outside_data / "merkle" / f"{kind}.jsonl").read_text().splitlines())
    ]
    assert (len(answers), [desc for desc, is_right in answers if not is_right]) == (196, [])
