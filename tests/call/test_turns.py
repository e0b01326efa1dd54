"""Who has the floor. A default node speaks for 2 s, and so does the model's reply."""

import pytest

from tests.graphs import always, event, intent, key, llm, static
from tests.phone import Talk
from worker.call import vocabulary as v
from worker.graph.messages import ONE_MOMENT, UNHEARD

EDGES = (intent("Agrees", "yes"), intent("Refuses", "no"))
ROUTES = {"Yes.": (0, {}), "Yeah.": (0, {}), "No.": (1, {})}
ASK = static("ask", *EDGES)
TEN_SECONDS = " ".join(f"w{n}" for n in range(25))
LONG = static("ask", *EDGES, say=TEN_SECONDS)
NEXT = static("yes", intent("Agrees", "again"), intent("Refuses", "never"))


def talk(*nodes, **fields):
    return Talk(*nodes, **{"routes": ROUTES} | fields)


class TestOverlap:
    """From the last word: pause 0.2 s, transcript 0.15 s, routing 0.3 s, first sentence 0.3 s, end 0.5 s."""

    @pytest.mark.parametrize(
        ("nodes", "text", "seconds"),
        [([ASK], "Yes.", 0.65), ([llm("ask", *EDGES)], "Why?", 0.65), ([ASK, llm("yes")], "Yes.", 0.95)],
    )
    def test_work_starts_at_the_pause(self, nodes, text, seconds):
        phone = talk(*nodes).listen().speak(text)
        last_word = phone.now
        assert phone.wait(1).times(v.Say)[1] - last_word == pytest.approx(seconds)

    def test_nothing_is_committed_or_spoken_until_the_turn_is_over(self):
        phone = talk(ASK, delays={"routing": 0.01}).listen().speak("Yes.").wait(0.49)
        assert (len(phone.jobs(v.Route)), phone.path, phone.turns, len(phone.said)) == (1, ["ask"], [], 1)
        assert phone.wait(0.02).path == ["ask", "yes"]

    def test_a_draft_is_never_spoken_if_the_call_moves(self):
        phone = talk(llm("ask", *EDGES), replies=["Opening.", "Draft."], delays={"sentence": 0.1})
        assert phone.answer("Yes.").said == ["Opening.", "This is node yes speaking."]

    def test_a_drafts_first_sentence_is_rendered_ahead(self):
        phone = talk(llm("ask", *EDGES), replies=["Opening.", "First.|Second."], delays={"sentence": 0.1})
        assert [[p.text for p in job.phrases] for job in phone.answer("Why?").jobs(v.Prepare)] == [["First."]]
        assert phone.heard == ["Opening.", "First. Second."]


class TestBargeIn:
    @pytest.mark.parametrize("text", ["No.", "Wait.", "Sorry, who is this?"])
    def test_words_stop_the_prompt_while_the_caller_is_still_talking(self, text):
        assert talk(LONG).wait(3).speak(text, 2).times(v.StopSpeaking) == [3.45]

    @pytest.mark.parametrize("text", ["", "Hmm.", "Um, uh...", "[cough]", "Uh-huh.", "Okay, right.", "Yeah."])
    def test_a_cough_or_a_nod_is_neither_interruption_nor_answer(self, text):
        phone = talk(LONG).wait(3).speak(text).wait(12)
        assert (phone.times(v.StopSpeaking), phone.turns, phone.heard) == ([], [], [TEN_SECONDS])

    @pytest.mark.parametrize("start", [8.5, 9, 9.5, 10.1])
    def test_a_nod_at_the_end_of_a_question_answers_it(self, start):
        phone = talk(LONG).wait(start).speak("Yeah.").wait(3)
        assert (phone.path, phone.heard[0]) == (["ask", "yes"], TEN_SECONDS)

    @pytest.mark.parametrize(
        ("more_than", "text", "stops"),
        [
            (2, "Not now.", False),
            (2, "Not right now.", True),
            (2, "Wait.", True),
            (0, "Stop this right now.", False),
        ],
    )
    def test_number_of_words_for_interruption(self, more_than, text, stops):
        by_node = talk(LONG | {"number_of_words_for_interruption": more_than})
        by_graph = talk(LONG, task_config={"number_of_words_for_interruption": more_than})
        assert [bool(p.wait(3).speak(text).wait(1).times(v.StopSpeaking)) for p in (by_node, by_graph)] == [
            stops
        ] * 2

    @pytest.mark.parametrize(("text", "stops"), [("Him.", False), ("Wait.", True), ("I am busy.", True)])
    def test_a_word_that_the_recogniser_doubts_does_not_interrupt(self, text, stops):
        phone = talk(LONG, delays={"transcript": None}).wait(3).speak("")
        phone.feed(v.Transcribed(phone.jobs(v.Transcribe)[0].id, text, sure=False))
        assert bool(phone.times(v.StopSpeaking)) == stops

    def test_no_speech_stops_an_uninterruptible_prompt(self):
        phone = talk(LONG | {"interruptible": False}).wait(3).speak("Stop. No.").wait(9)
        assert (phone.times(v.StopSpeaking), phone.path, phone.heard) == ([], ["ask"], [TEN_SECONDS])

    def test_speech_over_the_goodbye_is_not_even_transcribed(self):
        phone = talk(static("bye")).wait(0.5).speak("Wait!").finish()
        assert (phone.jobs(v.Transcribe), phone.ending) == ([], [(2, "completed")])

    def test_our_own_echo_is_no_interruption_and_no_answer(self):
        phone = talk(static("ask", *EDGES, say="Do you agree? You can say No."))
        phone.wait(0.2).speak("Do you", 1).speak("a degree? You", 0.8).speak("can say No.", 1).wait(3)
        assert (phone.times(v.StopSpeaking), phone.turns, phone.path) == ([], [], ["ask"])

    def test_a_caller_may_repeat_our_words_once_we_have_finished(self):
        assert talk(static("ask", *EDGES, say="Say yes or No.")).answer("No.").path == ["ask", "no"]

    def test_or_one_of_them_over_us_on_a_line_with_no_echo(self):
        assert (
            talk(static("ask", *EDGES, say="Say No. if you do not agree"))
            .wait(1)
            .speak("No.")
            .wait(1)
            .path[-1]
            == "no"
        )

    def test_a_caller_is_heard_over_our_echo(self):
        phone = talk(LONG).wait(0.2).speak("w0 w1 w2 w3 w4", 2).speak("wait", 0.5).wait(2)
        assert phone.turns == ["wait"]

    def test_the_node_speaks_again_if_the_interruption_comes_to_nothing(self):
        phone = talk(LONG).wait(3).speak("Bull", 1)
        phone.utterance = ""
        assert (phone.wait(1).times(v.Say), phone.turns) == ([0, 4.35], [])

    @pytest.mark.parametrize("start", [0, 0.1, 0.25, 0.3, 0.35, 1, 1.7, 1.75, 2.2, 2.3, 2.4])
    def test_the_next_turn_is_audible_wherever_the_interruption_lands(self, start):
        phone = talk(llm("ask", *EDGES), replies=["One two.|Three four five.", "The next reply."])
        assert phone.wait(start).speak("Why is that?").wait(5).heard[-1] == "The next reply."
        assert phone.turns == ["Why is that?"]

    @pytest.mark.parametrize("after", [0.55, 0.8, 1.2, 1.6, 2])
    def test_a_noise_delays_a_pending_reply_but_it_comes_once(self, after):
        phone = talk(
            llm("ask", *EDGES), replies=["Opening.", "Reply."], delays={"routing": 0.9, "sentence": 1.5}
        )
        phone.listen().speak("Why?").wait(after).speak("", 0.3).wait(5)
        assert (phone.heard, phone.turns, len(phone.jobs(v.Generate))) == (
            ["Opening.", "Reply."],
            ["Why?"],
            2,
        )


class TestHistory:
    @pytest.mark.parametrize(("start", "heard"), [(0, None), (0.7, "One two"), (1.5, "One two three four")])
    def test_holds_exactly_the_whole_words_that_played(self, start, heard):
        phone = talk(llm("ask", *EDGES), replies=["One two three.|Four five six seven."])
        phone.wait(start).speak("Why?").wait(1)
        said = [
            line.content.replace(".", "").lower()
            for line in phone.jobs(v.Generate)[-1].lines
            if line.role == "assistant"
        ]
        assert said == ([heard.lower()] if heard else [])

    def test_a_late_mark_edits_no_turn(self):
        phone = (
            talk(llm("ask", *EDGES), replies=[TEN_SECONDS, "Second reply."]).wait(1).speak("Why?").wait(0.8)
        )
        phone.feed(v.Played(phone.jobs(v.Say)[0].id))
        assert phone.wait(3).heard == ["w0 w1", "Second reply."]

    def test_words_that_were_never_routed_are_kept_when_the_caller_hangs_up(self):
        phone = talk(ASK, delays={"routing": None}).listen().speak("Yes.").wait(1)
        phone.feed(v.Disconnected())
        assert (phone.turns, phone.path) == (["Yes."], ["ask"])


class TestPauses:
    @pytest.mark.parametrize("pause", [0.1, 0.3, 0.4, 0.49, 0.55, 0.8, 1.3])
    def test_words_added_before_routing_ends_make_one_turn_and_one_move(self, pause):
        phone = talk(ASK, delays={"routing": 1}).listen().speak("Yes.").wait(pause).speak("Oh, No.").finish()
        assert (phone.turns, phone.path) == (["Yes. Oh, No."], ["ask", "no"])
        assert phone.said == ["This is node ask speaking.", "This is node no speaking."]

    @pytest.mark.parametrize("first", ["Four seven two", "It's 472", "My number is"])
    def test_a_longer_pause_inside_a_number_is_waited_out(self, first):
        assert talk(ASK).listen().speak(first).wait(1.2).speak("9 1 0.").wait(3).turns == [f"{first} 9 1 0."]

    @pytest.mark.parametrize("after", [0.66, 0.8, 1])
    @pytest.mark.parametrize("target", [NEXT, llm("yes", *NEXT["edges"])])
    def test_an_afterthought_does_not_answer_the_next_question(self, target, after):
        phone = talk(ASK, target).listen().speak("Yes.").wait(after).speak("Oh Yes.").wait(6)
        assert (phone.path, phone.turns, len(phone.said)) == (["ask", "yes"], ["Yes.", "Oh Yes."], 2)

    def test_but_a_caller_who_keeps_talking_does_interrupt_it(self):
        phone = talk(ASK, NEXT | {"static_message": TEN_SECONDS}).listen().speak("Yes.").wait(0.8)
        assert phone.speak("In fact No.", 3).wait(1).path == ["ask", "yes", "never"]


class TestKeysAndSpeech:
    node = llm("ask", *EDGES, key(0, "operator"), event("fraud", "stop", interrupt=True))

    @pytest.mark.parametrize("after", [0, 0.25, 0.4, 0.55, 0.64])
    def test_a_key_makes_everything_about_the_words_stale(self, after):
        node = llm("ask", intent("Agrees", "yes", parameters={"n": "string"}), key(0, "operator"))
        phone = Talk(
            node, static("operator", *EDGES), routes={"Yes.": (0, {"n": "1"})}, replies=["Opening.", "Draft."]
        )
        phone.listen().speak("Yes.").wait(after).press("0").wait(5)
        assert (phone.path, phone.data) == (["ask", "operator"], {})
        assert phone.said == ["Opening.", "This is node operator speaking."]

    def test_so_does_an_interrupting_event(self):
        assert talk(self.node).listen().speak("Yes.").wait(0.4).send("fraud").finish().path == ["ask", "stop"]

    def test_a_key_stops_a_reply_that_is_still_being_written(self):
        assert talk(self.node).wait(0.1).press("0").finish().said == ["This is node operator speaking."]

    def test_but_not_a_goodbye(self):
        assert talk(llm("bye")).wait(0.1).press("0").finish().heard == ["Model says hello there now."]

    def test_digits_on_a_node_that_listens_are_routed_as_a_turn(self):
        phone = Talk(ASK, routes={"dtmf_number: 042": (0, {})}).listen().press("042#").wait(1)
        assert phone.path == ["ask", "yes"]

    @pytest.mark.parametrize(
        "node",
        [
            static("menu", key(1, "bye")),
            static("pin", *EDGES, collect_digits={"variable": "pin", "secret": True}),
            static("hold", event("paid", "bye")),
            static("news", always("bye"), wait_for_reply=False),
        ],
    )
    def test_speech_is_transcribed_only_where_it_can_be_used(self, node):
        phone = talk(node).wait(0.5).speak("Four eight two one.").wait(2)
        assert phone.jobs(v.Listen) == phone.jobs(v.Transcribe) == []

    def test_a_model_never_sees_a_secret(self):
        pin = static("pin", key("collected", "help"), collect_digits={"variable": "pin", "secret": True})
        phone = talk(pin, llm("help", *EDGES, prompt="The PIN is {pin}.")).press("8675#").answer("Why?")
        assert "8675" not in repr(phone.log)
        assert "The PIN is NULL." in phone.jobs(v.Generate)[0].lines[0].content


class TestWaiting:
    def test_no_repeat_while_a_model_is_working(self):
        phone = talk(ASK | {"repeat_after_silence_seconds": 0.7}, delays={"routing": 1.9}).answer("Yes.")
        assert phone.said == ["This is node ask speaking.", "This is node yes speaking."]

    def test_a_cough_restarts_the_silence_timer(self):
        assert talk(ASK | {"repeat_after_silence_seconds": 3}).wait(4).speak("", 0.5).wait(4).times(
            v.Say
        ) == [0, 8]

    def test_music_does_not_stop_the_repeats_or_the_hang_up(self):
        phone = talk(ASK | {"repeat_after_silence_seconds": 3}).speak("", 500)
        assert (phone.result["end_reason"], len(phone.said), phone.path) == ("silence", 4, ["ask"])
        assert len(phone.jobs(v.Transcribe)) < 25

    def test_a_turn_that_never_ends_is_answered_after_a_minute(self):
        assert talk(ASK).listen().speak("and on and on", 63).times(v.Say)[1] == pytest.approx(62.3)

    def test_one_moment_after_two_and_a_half_seconds(self):
        phone = (
            talk(ASK, llm("yes", *EDGES), delays={"routing": 1.85, "sentence": 3.9}).listen().speak("Yes.")
        )
        turn_over = phone.now + 0.5
        assert phone.wait(9).heard[1:] == [ONE_MOMENT.text, "Model says hello there now."]
        assert phone.times(v.Say)[1] - turn_over == pytest.approx(2.5)
        assert ONE_MOMENT.text not in repr(phone.answer("Why?").jobs(v.Generate)[-1])

    def test_with_the_recogniser_down_we_apologise_and_keys_still_work(self):
        phone = talk(static("ask", *EDGES, key(1, "one")), delays={"transcript": None}).answer("Yes.")
        assert phone.heard[1:] == [UNHEARD.text, "This is node ask speaking."]
        assert phone.result["warnings"] == ["The recogniser failed: it was late."]
        assert phone.press("1").path == ["ask", "one"]

    def test_and_the_apologies_are_bounded(self):
        phone = talk(ASK, delays={"transcript": None})
        for _ in range(6):
            phone.answer("Yes.")
        assert (phone.result["end_reason"], phone.heard[-1]) == ("recogniser_failed", UNHEARD.text)
