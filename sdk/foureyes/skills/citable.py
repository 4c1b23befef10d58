"""What one deciding step may cite, under the names that its skill knows."""

from collections.abc import Collection, Sequence
from functools import cached_property
from typing import Any

from foureyes.codec import payloads
from foureyes.skills import citations


class Citable:
    """Where a parameter has the name of another input's node, the name means the parameter."""

    def __init__(self, inputs: Sequence[tuple[str, str]], parameters: Sequence[str], policy: str) -> None:
        """`inputs` has the source and the JSON of each input. A raw skill has no `parameters`."""
        self._inputs = inputs
        self._policy = policy
        self._names = list(parameters) or [source for source, _ in inputs]
        self._sources = {name: source for name, (source, _) in zip(self._names, inputs, strict=False)}
        self.clauses = citations.clauses(policy)

    def names(self, shown: Collection[str] = ()) -> list[str]:
        """Those of the inputs that have a value. If any is among `shown`, only those."""
        named = zip(self._names, self._inputs, strict=False)
        names = list(dict.fromkeys(name for name, (_, json) in named if json != "null"))
        return [it for it in names if it in shown] or names

    def check(self, cited: Any) -> None:
        """Raises `InvalidInput` for whatever the host would refuse, once it is translated."""
        citations.check(cited, self._values, self._policy)

    def translated(self, cited: Sequence[str]) -> list[str]:
        """The host knows an input by its node's name only."""
        parts = (it.partition(".") for it in cited)
        return list(dict.fromkeys(self._sources.get(name, name) + dot + path for name, dot, path in parts))

    @cached_property
    def _values(self) -> list[tuple[str, Any]]:
        by_source = [(source, payloads.load(json)) for source, json in self._inputs]
        by_name = [(name, value) for name, (_, value) in zip(self._names, by_source, strict=False)]
        return by_name + [(source, value) for source, value in by_source if source not in self._sources]
