"""Where a call is in its graph, how long it may stay, and which of the node's rules holds."""

from collections import Counter
from functools import partial

from worker.call.journal import SECRET, Journal
from worker.call.secrecy import Secrecy
from worker.call.variables import Variables
from worker.graph.agent import Agent, Exit
from worker.graph.expressions import MISSING, describe, holds, meets
from worker.graph.schema import Condition

# Entries to one node with no input in between. Any more is a loop with no way out.
MAX_UNPROMPTED_VISITS = 5


class Position:
    def __init__(self, agent: Agent, variables: Variables, journal: Journal, secrecy: Secrecy) -> None:
        self._agent, self._variables, self._journal, self._secrecy = agent, variables, journal, secrecy
        self._unmet: dict[str, str] = {}
        self.step = agent.steps[agent.graph.current_node_id]
        self.has_timed_out = False  # Since the last input.
        self._visits: Counter[str] = Counter()  # Since the last input.
        self._entered_at = 0.0
        self._repeats_in_a_row = self._invalid_in_a_row = 0

    @property
    def is_revisit(self) -> bool:
        return self._visits[self.step.node.id] > 1

    def enter(self, node_id: str, now: float) -> bool:
        """Moves, unless the call is going round in circles."""
        if self.step.awaits_event and now > self._entered_at:
            self._visits.clear()  # A loop of hold music is waiting for something.
        if self._visits[node_id] >= MAX_UNPROMPTED_VISITS:
            return False
        self.step, self._entered_at = self._agent.steps[node_id], now
        self._visits[node_id] += 1
        self._journal.node_path.append(node_id)
        self._repeats_in_a_row = self._invalid_in_a_row = 0
        self._variables.built_in.update(_node_turns=0, _silence_repeats=0)
        if form := self.step.node.collect_digits:
            # Asking again withdraws the last answer, which could otherwise satisfy a rule here.
            self._variables.forget(form.variable)
        return True

    def own_event(self, name: str) -> Exit | None:
        """For an event of the worker's, a global edge applies even on a node that does not wait."""
        anywhere = (exit for exit in self._agent.global_exits if exit.edge.condition_type == "event")
        return self.step.events.get(name) or next((e for e in anywhere if e.edge.event_name == name), None)

    def note_input(self) -> None:
        self._visits.clear()
        self.has_timed_out = False

    def count_turn(self, invalid: bool = False) -> bool:
        """Returns whether the node may speak again."""
        self.note_input()
        self._variables.built_in["_total_turns"] += 1
        self._variables.built_in["_node_turns"] += 1
        self._repeats_in_a_row = 0
        self._invalid_in_a_row = self._invalid_in_a_row + 1 if invalid else 0
        return self._invalid_in_a_row <= self.step.max_reprompts

    def count_silence(self) -> bool:
        """Returns whether the node may speak again."""
        self.has_timed_out = True
        if not self.step.repeat_seconds:
            return False
        self._variables.built_in["_silence_repeats"] += 1
        self._repeats_in_a_row += 1
        return self._repeats_in_a_row <= self.step.max_repeats

    def would_move(self, unconditional: bool) -> bool:
        """Whether a rule will hold once one more turn has been counted."""
        counters = self._variables.built_in
        before = {name: counters[name] for name in ("_total_turns", "_node_turns")}
        counters.update({name: count + 1 for name, count in before.items()})
        chosen = self.choose(unconditional)
        counters.update(before)
        self._unmet = {}
        return chosen is not None

    def choose(self, unconditional: bool = True) -> tuple[Exit, str] | None:
        """The first rule that holds, and that rule in words."""
        asked: list[str] = []
        for exit in self.step.rules:
            edge = exit.edge
            if edge.expression and edge.conditions:
                met = [self._meets(condition, asked) for condition in edge.conditions]
                if holds(edge.expression, met):
                    return exit, describe(edge.expression, self._variables.is_secret)
                failed = (condition for condition, ok in zip(edge.conditions, met, strict=True) if not ok)
                self._unmet[exit.label] = ", ".join(dict.fromkeys(map(self._value_in_words, failed)))
            elif unconditional:
                return exit, "no condition"
        return None

    def take_unmet(self) -> dict[str, str]:
        """The rules that have failed since the last decision, each with the values that it met."""
        unmet, self._unmet = self._unmet, {}
        return unmet

    def _meets(self, condition: Condition, asked: list[str]) -> bool:
        name, node, value = condition.variable, self.step.node, self._variables.get(condition.variable)
        being_collected = node.collect_digits and node.collect_digits.variable == name
        if value is MISSING and not ("exists" in condition.operator or name[0] == "_" or being_collected):
            self._journal.warn(f"A rule on node {node.id!r} needs the missing variable {name!r}.")
        test = partial(meets, condition, value, self._agent.graph.variable_types.get(name))
        if value is MISSING or "exists" in condition.operator or not self._variables.is_secret(name):
            return test()
        # It is known by its place, since the value that it compares with would give the secret away.
        asked.append(label := f"{node.id}: {name} {condition.operator}")
        return self._secrecy.outcome(
            label + (f" ({n})" if (n := asked.count(label)) > 1 else ""), value, test
        )

    def _value_in_words(self, condition: Condition) -> str:
        name, value = condition.variable, self._variables.get(condition.variable)
        if value is MISSING:
            return f"{name} is missing"
        return f"{name} is {SECRET}" if self._variables.is_secret(name) else f"{name} is {value!r:.80}"
