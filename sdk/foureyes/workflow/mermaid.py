"""A definition as a Mermaid flowchart."""

import re
from collections.abc import Iterator

from foureyes.text.escaping import escape_strictly
from foureyes.workflow.definition import Definition
from foureyes.workflow.parts import REQUEST
from foureyes.workflow.traits import Traits

_SHAPES = {
    "review": "{{{{{}}}}}",
    "gate": "{{{}}}",
    "effect": "[[{}]]",
    "action": "[[{}]]",
    "child": "[/{}/]",
    **dict.fromkeys(("event", "form", "timer", "run"), "({})"),
    "end": "([{}])",
}
# All that Mermaid, or the Markdown and HTML in its labels, could act on.
_SYMBOL = re.compile(r"[^\w .,'=!?()+-]|(?<![^\W_])_|_(?![^\W_])|(?<=www)\.")


def as_mermaid(definition: Definition) -> str:
    """Solid arrows are edges, dotted ones go back, and thick ones spawn or ask.

    An id has a prefix, since `end` is a keyword.
    """
    nodes = Traits.of_all(definition)
    lines = [f"n_{REQUEST}(({_label(REQUEST)}))"]
    lines += [f"n_{it.name}{_SHAPES.get(it.kind, '[{}]').format(_label(*_caption(it)))}" for it in nodes]
    lines += [line for node in nodes for line in _arrows(node)]
    return "flowchart TD\n" + "".join(f"    {line}\n" for line in lines)


def _caption(node: Traits) -> Iterator[str]:
    yield node.stop_reason or node.name
    if node.role:
        yield f"{node.kind} {node.skill}, by {node.role}"
    yield from node.caption
    if len(node.edges) > 1:
        is_grouped = any(edge.group for edge in node.edges)
        yield "waits for any whole group" if is_grouped else f"waits for {node.join}"
    if node.when is not None:
        yield f"when {node.when}"


def _arrows(node: Traits) -> Iterator[str]:
    if node.is_static and not node.after:
        yield _arrow(REQUEST, "-->", node.name)
    for edge in node.edges:
        notes = (
            edge.group and f"group {edge.group}",
            " or ".join(edge.on),
            _when(edge.when),
            "optional" * edge.optional,
        )
        yield _arrow(edge.step, "-->", node.name, *notes)
    for loop in node.loops:
        yield _arrow(node.name, "-.->", loop.to, _when(loop.when), _rounds(loop.max_rounds))
    for number, stop in enumerate(node.stops):
        ending = f"{number}_{node.name}([{_label(stop.stop_reason)}])"
        yield _arrow(node.name, "-->", ending, _when(stop.when))
    if redo := node.sends_back_to:
        yield _arrow(node.name, "-.->", redo, "changes requested", _rounds(node.max_rounds))
    yield from (_arrow(node.name, "==>", child, "spawns") for child in node.spawns)
    yield from (_arrow(node.name, "==>", action, "may ask for") for action in node.actions)
    yield from (_arrow(node.name, "==>", wait, "may wait for") for wait in node.waits)


def _when(condition: str | None) -> str | None:
    return None if condition is None else f"when {condition}"


def _rounds(most: int) -> str:
    return f"at most {most} round{'s' * (most > 1)}"


def _arrow(source: str, line: str, target: str, *notes: str | None) -> str:
    label = f"|{_label(*filter(None, notes))}|" if any(notes) else ""
    return f"n_{source} {line}{label} n_{target}"


def _label(*lines: str) -> str:
    return '"' + "<br>".join(map(_escaped, lines)) + '"'


def _escaped(text: str) -> str:
    spelt = escape_strictly(re.sub(r"\n\s*", " ", text))
    coded = _SYMBOL.sub(lambda it: f"#{ord(it[0])};", spelt)
    return re.sub(r"(?<=direction) ", "#32;", coded)  # Mermaid finds `direction LR` even inside quotes
