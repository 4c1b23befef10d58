"""What a gate is about, or a run waits for, in a line."""

from foureyes.client.values import Gate, RunWait
from foureyes.records import HOST_WORKFLOWS
from foureyes.text.wording import counted
from foureyes_console.amendments import changes_between
from foureyes_console.shapes import gist, shape_of


def headline(gate: Gate) -> str:
    """The host writes the requests of its own workflows, so only those are taken at their word."""
    if gate.action:
        return f"{gate.action} ({arguments})" if (arguments := _plan(gate)) else gate.action
    if gate.amended_by:  # its request tells of the plan as it was
        return _plan(gate) or gate.workflow
    match gate.request if gate.workflow in HOST_WORKFLOWS else None:
        case {"change": "key", "principal": principal, "roles": list(roles)}:
            return f"Give {principal} a key, as {', '.join(roles)}"
        case {"change": "signer", "principal": principal, "key": key}:
            return f"Enrol a signing key of {principal}" if key else f"Enrol {principal} again"
        case {"change": "rules", "rules": {"signed": True}, "remarks": _}:
            return "Change the rules, to require signed decisions"
        case {"change": "rules", "rules": dict(sections)}:
            return f"Change the rules on {', '.join(sections)}"
        case {"change": "workflow", "workflow": name, "replaces": old}:
            return f"Publish {'a new version of' if old else 'the new workflow'} {name}"
        case {"change": "override", "workflow": name, "applied": applied}:
            return f"Settle an effect of {name} as {'applied' if applied else 'not applied'}"
        case {"change": "override", "workflow": name}:
            return f"Give a step of {name} its result by hand"
        case {"change": "erasure", "runs": list(runs)}:
            return f"Erase the business data of {counted(len(runs), 'run')}"
        case {"change": "release"}:
            return "Release a legal hold"
        case {"change": "schedule", "name": name, "workflow": workflow, "replaces": old}:
            return f"{'Replace' if old else 'Set'} the schedule {name}, which starts {workflow}"
        case {"change": "unschedule", "name": name}:
            return f"Remove the schedule {name}"
        case {"rolls_back": _, "workflow": name}:
            return f"Undo what a run of {name} did"
    return gist(gate.request) or gate.workflow


def _plan(gate: Gate) -> str:
    """What an approver has changed comes first."""
    if not (gate.amended_by and shape_of(gate.subject).kind == "fields"):
        return gist(gate.subject)
    changed = {" ".join(it.path): it.new for it in changes_between(gate.original, gate.subject) if it.path}
    return gist(changed | gate.subject)


def awaited(wait: RunWait) -> str:
    """It follows "waits for"."""
    match wait.kind:
        case "gate":
            return "approval"
        case "event":
            return f"the event {wait.awaited}"
        case "form":
            return f"a form from {wait.awaited}"
        case "run":
            return f"a run of {wait.awaited}"
    return f"a {wait.kind}"
