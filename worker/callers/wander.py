"""Scripts for callers who know only the graph. Each is found by making the call in virtual time."""

import random
import time

from worker.call import vocabulary as v
from worker.call.session import Session
from worker.graph.agent import Agent, Step
from worker.graph.schema import KEYS
from worker.simulate.script import Action
from worker.simulate.virtual import VirtualCall

MAX_MOVES = 12
SILENT_SHARE, WRONG_KEY_SHARE, BARGE_IN_SHARE = 0.1, 0.05, 0.3


class _Wanderer(VirtualCall):
    intent: str | None = None

    def obey(self, command: v.Command) -> list[v.Input]:
        return (
            [v.Routed(command.id, self.intent, _values(command))]
            if isinstance(command, v.Route)
            else super().obey(command)
        )


def wander(agent: Agent, variables: dict[str, str], rng: random.Random) -> list[Action]:
    call = _Wanderer(session := Session(agent, "", variables, time.time()))
    script: list[Action] = []
    for _ in range(MAX_MOVES):
        entered = len(session.journal.node_path)
        call.run(done=lambda: session.awaits_caller)
        if session.ended:
            return script
        step, move = session.step, _choose(session.step, call, rng)
        # A moment after a key, the prompt is sure to be this node's only if the call came straight here.
        straight = len(session.journal.node_path) == entered and bool(script and script[-1].keys)
        barges = straight and not step.protected and rng.random() < BARGE_IN_SHARE
        if move.verb != "silence":
            script.append(Action("wait", seconds=0.6, up_to=1.2) if barges else Action("listen"))
        script.append(move)
        if move.verb == "hangup":
            return script
        _rehearse(call, move)
    return [*script, Action("listen"), Action("hangup")]


def _choose(step: Step, call: _Wanderer, rng: random.Random) -> Action:
    keys = [name for name in step.keys if name[0] in KEYS and name not in step.prefixes]
    if form := step.node.collect_digits:
        digits = "".join(
            rng.choices(
                "0123456789", k=rng.randint(form.min_digits, min(form.max_digits, form.min_digits + 4))
            )
        )
        keys = [digits + ("" if len(digits) == form.max_digits else form.terminator)]
    elif step.is_menu and rng.random() < WRONG_KEY_SHARE:
        keys = [key for key in "0123456789" if key not in step.keys and key not in step.prefixes] or keys
    moves = [(Action("press", keys=each), "") for each in keys]
    if step.hears_words:
        said = {
            name: rng.choice(exit.edge.phrases or [exit.edge.wording]) for name, exit in step.intents.items()
        }
        moves += [(Action("say", text=text), name) for name, text in (said or {"": "Please go on."}).items()]
    times_out = step.repeat_seconds or step.advances
    if times_out and (not moves or rng.random() < SILENT_SHARE):
        return Action("silence", seconds=step.silence_seconds)
    move, call.intent = rng.choice(moves or [(Action("hangup"), "")])
    return move


def _rehearse(call: _Wanderer, move: Action) -> None:
    if move.verb == "silence":
        call.run(until=call.session.deadline)
    elif move.verb == "say":
        call.say(move.text)
    for key in move.keys:
        call.feed(v.KeyPressed(key))


def _values(job: v.Route) -> dict[str, object]:
    declared = (item for intent in job.intents for item in intent.parameters.items())
    return {name: (parameter.allowed_values or ["1"])[0] for name, parameter in declared}
