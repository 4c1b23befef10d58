"""Which connected runtime gets which lane's deliveries. All of it is a hint: the database has the truth."""

import itertools
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

from foureyes_host.access import Caller
from foureyes_host.queue.names import LOG_QUEUE
from foureyes_host.queue.values import Lease, Outgoing
from foureyes_host.store.deliveries import Delivery, Lane


@dataclass(eq=False, slots=True)
class RuntimeStream:
    """One runtime's stream."""

    caller: Caller
    worker: str
    deliver: Callable[[Outgoing], None]
    lose: Callable[[Lease], None] = lambda _: None
    credit: int = 0
    queues: frozenset[str] = field(default_factory=frozenset)
    is_open: bool = True
    uncommitted: Counter[str] = field(default_factory=Counter)
    """How many of its results for each tenant wait for a commit."""
    is_congested: bool = False
    """Whether many bytes of its deliveries are still waiting to be sent."""
    unanswered: set[str] = field(default_factory=set)
    """The deliveries that it has been handed since its last frame."""

    def may_take(self, tenant: str) -> bool:
        return self.credit > 0 and not self.is_congested and tenant in self.caller.tenants

    def may_claim(self, tenant: str) -> bool:
        """Or a worker that is quicker than the host would turn a backlog into results that wait in memory."""
        return self.may_take(tenant) and self.uncommitted[tenant] <= self.credit


class ReadyTenants:
    """For each queue, the tenants that may have ready deliveries in it, in the order of their turns."""

    def __init__(self, sessions: Mapping[str, deque[RuntimeStream]]) -> None:
        self._sessions = sessions
        self.lanes: defaultdict[str, dict[str, None]] = defaultdict(dict)

    def has_work(self) -> bool:
        return any(
            session.credit > 0 and any(map(session.may_claim, tenants))
            for queue, tenants in self.lanes.items()
            if tenants
            for session in self._sessions.get(queue, ())
        )

    def claimable(self) -> set[str]:
        """The tenants of the lanes that have a backlog, in queues that have credit."""
        with_credit = (it for it in self.lanes if any(each.credit > 0 for each in self._sessions.get(it, ())))
        return set().union(*(self.lanes[queue] for queue in with_credit))

    def take_turns(self, room: int) -> dict[Lane, list[RuntimeStream]]:
        """Spend credit on the backlog, evenly over lanes: each entry in a list stands for one delivery.

        The lanes leave the backlog. Those that turn out to have more are noted again, and so go last.
        """
        turns: defaultdict[Lane, list[RuntimeStream]] = defaultdict(list)
        waiting: defaultdict[RuntimeStream, list[list[Lane]]] = defaultdict(list)
        for queue, tenants in self.lanes.items():
            for session in self._sessions.get(queue, ()) if tenants else ():
                own = (Lane(queue, tenant) for tenant in tenants if session.may_claim(tenant))
                if lanes := list(itertools.islice(own, max(session.credit, 0))):
                    waiting[session].append(lanes)
        rounds = {
            session: itertools.cycle([lane for row in itertools.zip_longest(*lists) for lane in row if lane])
            for session, lists in waiting.items()
        }
        while rounds and room > 0:
            for session, lanes_in_turn in list(rounds.items()):
                turns[next(lanes_in_turn)].append(session)
                session.credit -= 1
                room -= 1
                if session.credit == 0:
                    del rounds[session]
        for queue, tenant in turns:
            del self.lanes[queue][tenant]
        for queue in {lane.queue for lane in turns}:
            self.lanes[queue] = self.lanes.pop(queue)
            self._sessions[queue].rotate()
        return turns


class Unsent:
    """The batches, of either commit loop, that may have leased deliveries which they have not yet sent."""

    def __init__(self) -> None:
        self._batches: set[object] = set()
        self._waiting: deque[tuple[set[object], Callable[[], None]]] = deque()

    def add(self, batch: object) -> None:
        self._batches.add(batch)

    def discard(self, batch: object) -> None:
        self._batches.discard(batch)
        self._call_due()

    def after(self, call: Callable[[], None]) -> None:
        """Call this once those that there are now have been sent or rolled back."""
        self._waiting.append((set(self._batches), call))
        self._call_due()

    def _call_due(self) -> None:
        while self._waiting and self._waiting[0][0].isdisjoint(self._batches):
            self._waiting.popleft()[1]()


class Dispatcher:
    def __init__(self) -> None:
        self._sessions: dict[str, deque[RuntimeStream]] = {}
        self.work, self.logs = ReadyTenants(self._sessions), ReadyTenants(self._sessions)
        """Each has a commit loop of its own."""
        self.unsent = Unsent()
        self._held_back: dict[str, dict[Lane, None]] = {}
        self._is_stopping = False

    @property
    def queues(self) -> list[str]:
        return list(self._sessions)

    def offer(self, session: RuntimeStream, queues: frozenset[str]) -> None:
        for queue in session.queues:
            self._sessions[queue].remove(session)
            if not self._sessions[queue]:
                del self._sessions[queue]
                self._tenants(queue).clear()
        session.queues = queues if session.is_open and not self._is_stopping else frozenset()
        for queue in session.queues:
            self._sessions.setdefault(queue, deque()).append(session)

    def close(self, session: RuntimeStream) -> None:
        session.is_open = False
        self.offer(session, frozenset())

    def stop(self) -> None:
        """Hand out nothing more. A delivery that a stopping host failed to send would wait out its lease."""
        self._is_stopping = True
        for session in {it for sessions in self._sessions.values() for it in sessions}:
            self.offer(session, frozenset())

    def tell_lost(self, deliveries: Iterable[Delivery]) -> None:
        """Workers on other hosts hear at their next heartbeat."""
        for it in deliveries:
            for session in self._sessions.get(it.queue, ()):
                if (session.caller.principal, session.worker) == (it.principal, it.worker):
                    session.lose(Lease(it.tenant, it.id, it.attempt))

    def note_ready(self, lanes: Iterable[Lane]) -> None:
        for queue, tenant in lanes:
            if any(tenant in session.caller.tenants for session in self._sessions.get(queue, ())):
                self._tenants(queue).setdefault(tenant)

    def hold_back(self, lane: Lane) -> None:
        """Leave a lane out until a step of its tenant ends here, or the next poll."""
        self._tenants(lane.queue).pop(lane.tenant, None)
        self._held_back.setdefault(lane.tenant, {})[lane] = None

    def release(self, tenants: Iterable[str]) -> None:
        if self._held_back:
            for tenant in tenants:
                self.note_ready(self._held_back.pop(tenant, ()))

    def take_at_once(self, queue: str, tenant: str) -> RuntimeStream | None:
        """A session for a delivery that has just been made, unless something older waits in its lane."""
        sessions = self._sessions.get(queue)
        if sessions and tenant not in self._tenants(queue):
            for _ in range(len(sessions)):
                sessions.rotate()
                if (session := sessions[0]).may_take(tenant):
                    session.credit -= 1
                    return session
        return None

    def _tenants(self, queue: str) -> dict[str, None]:
        return (self.logs if queue == LOG_QUEUE else self.work).lanes[queue]
