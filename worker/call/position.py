"""Where a call is in its graph, how long it may stay, and which of the node's rules holds."""

from collections import Counter

from worker.call.journal import Journal
from worker.call.variables import Variables
from worker.graph.agent import Agent, Exit
from worker.graph.expressions import MISSING, describe, holds

# Entries to one node with no input in between. Any more is a loop with no way out.
MAX_UNPROMPTED_VISITS = 5


class Position:
    def __init__(self, agent: Agent, variables: Variables, journal: Journal) -> None:
        self._agent, self._variables, self._journal = agent, variables, journal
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
        return chosen is not None

    def choose(self, unconditional: bool = True) -> tuple[Exit, str] | None:
        """The first rule that holds, and that rule in words."""
        for exit in self.step.rules:
            edge = exit.edge
            if edge.expression and edge.conditions:
                self._name_missing(exit)
                if holds(edge.expression, self._variables.get, self._agent.graph.variable_types):
                    return exit, describe(edge.expression, self._variables.is_secret)
            elif unconditional:
                return exit, "no condition"
        return None

    def _name_missing(self, exit: Exit) -> None:
        for condition in exit.edge.conditions:
            name, form = condition.variable, self.step.node.collect_digits
            expected = "exists" in condition.operator or name[0] == "_" or (form and form.variable == name)
            if not expected and self._variables.get(name) is MISSING:
                self._journal.warn(
                    f"A rule on node {self.step.node.id!r} needs the missing variable {name!r}."
                )
