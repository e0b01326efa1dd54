"""Outside events that are waiting for their moment."""

from collections import deque

from worker.call.journal import Journal, Utterance
from worker.call.variables import Variables
from worker.call.vocabulary import EventReceived
from worker.graph.agent import Step
from worker.graph.schema import key_event

MAX_WAITING, MAX_A_CALL = 100, 10_000


class Events:
    def __init__(self, variables: Variables, journal: Journal) -> None:
        self._variables, self._journal = variables, journal
        self._waiting: deque[tuple[EventReceived, float]] = deque()
        self._seen: set[str] = set()
        self._count = 0

    def has_room_for(self, event: EventReceived) -> bool:
        return event.id in self._seen or (len(self._waiting) < MAX_WAITING and self._count < MAX_A_CALL)

    def receive(self, event: EventReceived, node_id: str, now: float) -> None:
        if event.id in self._seen:
            return
        if key_event(event.name) is not None:
            self._journal.warn(f"An outside event cannot pose as the keypad, so {event.name!r} was ignored.")
        elif len(self._waiting) >= MAX_WAITING:
            self._journal.warn(f"Over {MAX_WAITING} events were waiting, so {event.name!r} was ignored.")
        else:
            self._seen.update([event.id] if event.id else [])
            self._count += 1
            self._waiting.append((event, now))
            self._journal.timeline.append(Utterance(now, "event", node_id, event.name))
            self._merge(event)

    def take(self, step: Step, speaking: bool, waiting: bool) -> tuple[str, float] | None:
        """The name and arrival time of the oldest event, if it is time to match it.

        A node that is only passed through leaves events for the next one, unless it wants one itself.
        """
        if not self._waiting:
            return None
        exits = (step.events[event.name] for event, _ in self._waiting if event.name in step.events)
        if not ((waiting and not speaking) or any(exit.edge.interrupt or not speaking for exit in exits)):
            return None
        event, arrived_at = self._waiting.popleft()
        self._merge(event)  # Again, in case a later event has overwritten what this one's node will say.
        self._variables.built_in["_last_event"] = event.name
        return event.name, arrived_at

    def _merge(self, event: EventReceived) -> None:
        for name, value in event.properties.items():
            if not self._variables.collect(name, value):
                self._journal.warn(f"An event cannot set the built-in variable {name!r}.")
