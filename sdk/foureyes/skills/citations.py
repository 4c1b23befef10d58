"""A decision's citations: `policy:2` for a clause, and `plan` or `plan.new` for an input or a part of one."""

import re
from collections.abc import Sequence
from typing import Any

from foureyes import limits
from foureyes.errors import InvalidInput

_CLAUSE = re.compile(r"^[ \t]*(\d+(?:\.\d+)*)[.)]?[ \t]+\S", re.MULTILINE)


def clauses(policy: str) -> list[str]:
    """A clause is a line that starts with a number. A policy with none is one clause."""
    numbers = _CLAUSE.findall(policy) or ["1"] * bool(policy.strip())
    return [f"policy:{number}" for number in dict.fromkeys(numbers)]


def clause_texts(policy: str) -> dict[str, str]:
    """By citation. A clause runs up to the next."""
    starts = list(_CLAUSE.finditer(policy))
    texts = {} if starts else dict.fromkeys(clauses(policy), " ".join(policy.split()))
    for start, end in zip(starts, [*(it.start() for it in starts[1:]), None], strict=False):
        texts.setdefault(f"policy:{start[1]}", " ".join(policy[start.end() - 1 : end].split()))
    return texts


def check(citations: Any, shown: Sequence[tuple[str, Any]], policy: str) -> None:
    """`shown` has the source and the value of each of the step's inputs."""
    of_policy = clauses(policy)
    shown = [(source, value) for source, value in shown if value is not None]
    sources = list(dict.fromkeys(source for source, _ in shown))
    choices = ", ".join([*of_policy[:50], *sources]) or "nothing"
    if not (isinstance(citations, list) and all(isinstance(it, str) for it in citations)):
        raise InvalidInput(f"A decision needs `citations`, a list from: {choices}.")
    if len(citations) > limits.CITATIONS:
        raise InvalidInput(f"A decision may have at most {limits.CITATIONS} citations.")
    of_inputs = [it for it in citations if it not in of_policy]
    for citation in of_inputs:
        name, *path = citation.split(".")
        if not any(source == name and _has(value, path) for source, value in shown):
            raise InvalidInput(
                f"The citation {citation[:70]!r} points at nothing that the step was shown. "
                f"It may cite {choices}, or a field of an input, after a dot."
            )
    if of_policy and len(of_inputs) == len(citations):
        raise InvalidInput(f"The decision must cite a clause of its policy, such as {of_policy[0]}.")
    if sources and not of_inputs:
        raise InvalidInput(f"The decision must cite an input that it rests on: {', '.join(sources)}.")


def _has(value: Any, path: Sequence[str]) -> bool:
    for key in path:
        if isinstance(value, dict) and key in value:
            value = value[key]
        elif isinstance(value, list) and re.fullmatch("[0-9]{1,9}", key) and int(key) < len(value):
            value = value[int(key)]
        else:
            return False
    return True
