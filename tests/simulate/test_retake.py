from tests.graphs import agent, always, graph, intent, key, llm, static
from tests.recorded import RecordedPhone, RecordedTalk
from worker.call import vocabulary as v
from worker.simulate.retake import compare

LONG = "Please listen with care, because our menu has changed since you last called us."
ASK = static("ask", intent("Agrees", "yes"), intent("Refuses", "no"))
AGREES = {"routes": {"Yes.": (0, {})}}


def on(phone, *nodes, ask=None):
    return compare(phone.recording, agent(graph(*nodes)), ask)


def key_times(session):
    return [line["at"] for line in session.result()["transcript"] if line["role"] == "keypad"]


def test_a_key_keeps_its_distance_from_the_end_of_a_prompt_that_has_grown():
    phone = (
        RecordedPhone(static("menu", key(1, "bye"), interruptible=False))
        .listen()
        .wait(0.8)
        .press("1")
        .finish()
    )
    comparison = on(phone, static("menu", key(1, "bye"), interruptible=False, say=LONG))
    prompt_seconds = len(LONG) * 4 / len("This is node menu speaking.This is node bye speaking.")
    assert (comparison.change, key_times(comparison.after)) == ("", [round(prompt_seconds + 0.8, 3)])


def test_a_barge_in_stays_inside_a_prompt_that_has_shrunk():
    def nodes(say):
        return static("notice", key(1, "a"), always("b"), say=say, wait_for_reply=False)

    assert on(RecordedPhone(nodes(LONG)).wait(4).press("1").finish(), nodes("Hi.")).change == ""


def test_after_the_paths_part_the_caller_answers_the_prompts_that_come():
    entry = {"collect_digits": {"variable": "n"}}
    phone = RecordedPhone(static("menu", key(1, "old")), static("old", key("collected", "bye"), **entry))
    phone.listen().press("1").listen().wait(1).press("42#", 0.3).finish()
    comparison = on(
        phone, static("menu", key(1, "new")), static("new", key("collected", "bye"), say=LONG, **entry)
    )
    assert comparison.change == "after menu: went to old, now goes to new"
    assert (comparison.after.end_reason, comparison.after.result()["node_extracted_data"]) == (
        "completed",
        {"n": "42"},
    )


def test_a_shorter_timer_and_a_renamed_variable_are_differences():
    def entry(variable):
        return static("a", key("collected", "bye"), collect_digits={"variable": variable})

    phone = RecordedPhone(entry("n")).listen().wait(9).press("7#").finish()
    assert on(phone, entry("m")).change == "on the same path, collects m, n differently"
    impatient = agent(graph(entry("n"), hangup_after_silence=5))
    assert compare(phone.recording, impatient).change == "after a: went to bye, now ends (silence)"


def test_a_recorded_routing_answer_is_used_only_for_the_same_request():
    phone = RecordedTalk(ASK, **AGREES).answer("Yes.").finish()
    assert on(phone, static("ask", intent("Agrees", "other"), intent("Refuses", "no"))).change.endswith(
        "to other"
    )
    for edited in (ASK | {"static_message": "Would you hate that?"}, static("ask", intent("Is keen", "yes"))):
        comparison = on(phone, edited)
        assert (comparison.change, comparison.stuck[:28]) == ("", "on ask, the routing request ")


def test_a_live_model_is_asked_only_what_the_call_did_not_ask():
    def ask(agent, job):
        asked.append(type(job))
        return [(0.2, v.Generated(job.id, "Farewell.")), (0.2, v.Finished(job.id))]

    asked, phone = [], RecordedTalk(ASK, llm("yes"), **AGREES).answer("Yes.").finish()
    assert "the reply request" in on(phone, ASK, llm("yes", prompt="Be brief.")).stuck
    comparison = on(phone, ASK, llm("yes", prompt="Be brief."), ask=ask)
    assert (asked, comparison.change, comparison.stuck) == ([v.Generate], "", "")
    assert comparison.after.result()["transcript"][-1]["text"] == "Farewell."


def test_words_that_were_never_transcribed_stop_a_node_that_now_listens():
    phone = RecordedTalk(static("ask", key(1, "yes"))).answer("Yes.").press("1").finish()
    assert "did not transcribe" in on(phone, ASK).stuck


def test_a_log_that_stops_short_is_compared_as_far_as_it_goes():
    nodes = static("a", key(1, "b")), static("b", key(1, "bye"))
    phone = RecordedPhone(*nodes).listen().press("1").wait(1)
    assert on(phone, *nodes).change == ""
    assert on(phone, static("a", key(1, "c"))).change == "after a: went to b, now goes to c"
