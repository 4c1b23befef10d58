"""The tables that a new kind of node or a new event must join, and the events that only the host sends."""

from typing import get_args

from foureyes.engine import events
from foureyes.engine.kinds import KINDS, WORK
from foureyes.engine.transition import HANDLERS
from foureyes.workflow.definition import EndNode, Node, WorkNode
from foureyes.workflow.traits import Traits
from tests.support.engine import Engine, graph_of, step

CLASSES = set(get_args(get_args(Node)[0]))


def test_the_engine_knows_every_kind_of_node_and_every_event():
    assert KINDS.keys() == CLASSES - {EndNode}
    assert WORK.keys() == {it for it in CLASSES if issubclass(it, WorkNode)}
    assert HANDLERS.keys() == set(get_args(events.Event))


def test_no_trait_has_lost_the_field_or_property_that_gives_it():
    assert set(Traits._fields) <= {name for it in CLASSES for name in (*it.model_fields, *dir(it))}


def test_what_follows_the_end_of_a_run_changes_only_its_own_fact():
    engine = Engine(graph_of(step("work")))
    reason = engine.store({})
    assert engine.apply(events.Cancelled("ann", reason)).withdrawn == ["run.work.1"]
    ended, withdrawn = engine.run, engine.step("work")

    assert engine.apply(events.TakenBack({"work.1": 3})).entries == []
    assert (engine.run, engine.step("work")) == (ended, withdrawn._replace(attempts=3))

    [started] = engine.apply(events.RollbackStarted("undo", "bob", reason)).entries
    [erased] = engine.apply(events.Erased("cy", ("dee",), "change")).entries
    assert [(it.event_type, it.principal, it.data, it.payload) for it in (started, erased)] == [
        ("rollback.started", "bob", {"rollback": "undo"}, reason),
        ("payloads.erased", "cy", {"seconded_by": ["dee"], "change": "change"}, None),
    ]
    changes = vars(engine.run.progress).items()
    assert {name: it for name, it in changes if it != getattr(ended.progress, name)} == {
        "rollbacks": ["undo"],
        "is_erased": True,
    }
    assert engine.run._replace(progress=ended.progress) == ended
