"""Random callers on random graphs."""

import json
from itertools import pairwise

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.chance import delays, nodes, scripts, talking_nodes, talks
from tests.graphs import key, static
from tests.phone import DeafPhone, Phone, SlowVoicePhone, Talk
from worker.call import vocabulary as v


def play(kind, made, script):
    phone = kind(*made, variables={"name": "caller"}, task_config={"call_terminate": 200})
    for pause, fact in script:
        phone.wait(pause).feed(fact)
    return phone.finish()


@settings(max_examples=300)
@given(st.sampled_from([Phone, DeafPhone, SlowVoicePhone]), nodes(), scripts)
def test_every_call_ends_once_along_real_edges_and_the_same_way_twice(kind, made, script):
    phone = play(kind, made, script)
    assert len(phone.ending) == 1
    assert isinstance(phone.log[-1][1], v.HangUp)
    assert phone.ending[0][0] <= 200
    allowed = {(node["id"], edge["to_node_id"]) for node in made for edge in node["edges"]}
    assert set(pairwise(phone.path)) <= allowed
    moves = [decision["to_node_id"] for decision in phone.result["decisions"] if decision["to_node_id"]]
    assert moves == phone.path[1:]
    assert not any("{" in text or "typed ." in text for text in phone.said)
    assert json.dumps(play(kind, made, script).result) == json.dumps(phone.result)


@given(st.text("0123456789", min_size=1, max_size=20), st.floats(0, 4.9))
def test_any_number_typed_at_any_pace_arrives_whole(digits, gap):
    entry = static("entry", key("collected", "bye"), collect_digits={"variable": "n"})
    assert Phone(entry, global_edges=[key(0, "operator")]).press(f"{digits}#", gap).data == {"n": digits}


class Watched(Talk):
    """Notes the longest that a caller who was owed an answer heard nothing."""

    dead_air = quiet_since = 0.0

    def feed(self, fact):
        session = self.session
        callers_move = session.awaits_caller or session._keypad.typing or session._hearing.has_floor
        if not (callers_move or session.ended):
            self.dead_air = max(self.dead_air, self.now - max(self.quiet_since, self._playing_until))
        else:
            self.quiet_since = self.now
        if isinstance(fact, v.KeyPressed):
            self.quiet_since = self.now
        super().feed(fact)


@settings(max_examples=400)
@given(talking_nodes(), delays, talks)
def test_every_conversation_ends_once_with_no_dead_air_whatever_the_services_do(made, delays, script):
    phone = Watched(*made, routes={"Yes.": (0, {})}, delays=delays, task_config={"call_terminate": 200})
    for pause, (move, *arguments) in script:
        getattr(phone.wait(pause), move)(*arguments)
    assert len(phone.finish().ending) == 1
    assert phone.dead_air <= 5
    assert set(pairwise(phone.path)) <= {
        (node["id"], edge["to_node_id"]) for node in made for edge in node["edges"]
    }
