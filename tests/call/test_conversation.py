"""LLM nodes and intent edges."""

import re

import pytest

from tests.graphs import always, intent, key, llm, router, static, when
from tests.phone import Talk
from worker.call import vocabulary as v
from worker.graph.messages import APOLOGY, TROUBLE

AGREES = intent("Agrees", "yes")
YES = {"Yes.": (0, {})}


class TestRouting:
    @pytest.mark.parametrize("rule", [when("_node_turns", "gte", 1, "rule"), always("rule")])
    def test_a_rule_that_holds_needs_no_model(self, rule):
        phone = Talk(llm("ask", AGREES, rule), routes=YES).answer("Yes.")
        assert (phone.path, phone.jobs(v.Route), len(phone.jobs(v.Generate))) == (["ask", "rule"], [], 1)

    @pytest.mark.parametrize(("text", "target"), [("Yes.", "yes"), ("Why?", "rest")])
    def test_an_unconditional_edge_numbered_above_the_intents_is_their_fallback(self, text, target):
        assert (
            Talk(static("ask", AGREES, always("rest", priority=101)), routes=YES).answer(text).path[-1]
            == target
        )

    @pytest.mark.parametrize(
        ("routes", "delays", "why"),
        [
            ({"Yes.": ("invented", {})}, {}, "not offered"),
            (YES, {"routing": 2.1}, "late"),
            (YES, {"routing": None}, "late"),
        ],
    )
    def test_a_failed_request_stays_and_says_something(self, routes, delays, why):
        phone = Talk(
            static("ask", AGREES, always("rest", priority=101)), routes=routes, delays=delays
        ).answer("Yes.")
        assert (phone.path, phone.heard) == (["ask"], ["This is node ask speaking."] * 2)
        assert why in phone.result["decisions"][0]["reason"]
        assert why in phone.result["warnings"][0]

    def test_only_a_router_then_takes_its_catch_all(self):
        phone = Talk(router("pick", AGREES, always("rest")), delays={"routing": None}).answer("Yes.")
        assert phone.path == ["pick", "rest"]

    def test_a_start_router_with_intents_waits_for_the_first_turn(self):
        phone = Talk(router("pick", AGREES, always("rest")), routes=YES, agent_welcome_message="Hello.").wait(
            5
        )
        assert phone.path == ["pick"]
        assert phone.answer("Yes.").path == ["pick", "yes"]

    def test_but_not_for_ever(self):
        assert Talk(router("pick", AGREES, always("rest"))).finish().times(v.Say) == [8]

    def test_a_later_router_routes_on_the_turn_that_led_to_it(self):
        phone = Talk(static("ask", always("pick")), router("pick", AGREES, always("rest")), routes=YES)
        assert (phone.answer("Yes.").path, phone.turns) == (["ask", "pick", "yes"], ["Yes."])

    def test_global_intents_make_a_keypad_menu_listen(self):
        assert (
            Talk(static("menu", key(1, "one")), global_edges=[AGREES], routes=YES).answer("Yes.").path[-1]
            == "yes"
        )

    def test_two_edges_to_one_target_stay_distinct(self):
        target = "a b/" * 30
        edges = [intent(f"Kind {n}", target, parameters={f"p{n}": "string"}) for n in range(3)]
        node = static("ask", *edges, intent("Other", "x", function_name="stay_on_current_node"))
        phone = Talk(node, routes={"Yes.": (1, {"p0": "a", "p1": "b"})}).answer("Yes.")
        names = {each.name for each in phone.jobs(v.Route)[0].intents} - {"stay_on_current_node"}
        assert len(names) == 4
        assert all(re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name) for name in names)
        assert (phone.data, phone.result["decisions"][0]["edge_index"]) == ({"p1": "b"}, 1)

    @pytest.mark.parametrize(
        ("declared", "given", "kept"),
        [
            ("string", "007", "007"),
            ("string", 7, "7"),
            ("string", " ", None),
            ("string", None, None),
            ("string", ["a"], None),
            ("number", "12.5", 12.5),
            ("number", "soon", None),
            ("number", True, None),
            ("number", float("nan"), None),
            ("integer", 3.0, 3),
            ("integer", 3.5, None),
            ("boolean", "no", False),
            ("boolean", "perhaps", None),
            ("array", [1], [1]),
            ("object", [1], None),
            ({"allowed_values": ["UPI", "card"]}, "upi", "UPI"),
            ({"allowed_values": ["UPI", "card"]}, "cash", None),
        ],
    )
    def test_parameters_are_checked(self, declared, given, kept):
        node = static("ask", intent("Agrees", "yes", parameters={"x": declared}))
        phone = Talk(node, routes={"Yes.": (0, {"x": given, "_total_turns": 9, "extra": 1})}).answer("Yes.")
        assert (phone.path, phone.data) == ((["ask"], {}) if kept is None else (["ask", "yes"], {"x": kept}))

    @pytest.mark.parametrize(
        ("text", "asks"), [("Um, talk to a human, please!", 0), ("Don't talk to a human.", 1)]
    )
    def test_phrases_skip_the_model(self, text, asks):
        phone = Talk(
            static("ask", AGREES, intent("Wants help", "agent", phrases=["Talk to a human"]))
        ).answer(text)
        assert (len(phone.jobs(v.Route)), phone.path[-1]) == (asks, "ask" if asks else "agent")

    def test_the_request_has_the_graphs_routing_settings(self):
        settings = {"routing_model": "a", "routing_max_tokens": 40, "routing_reasoning_effort": "low"}
        node = static("ask", intent("Is {name}", "yes"), description="Check who.", routing_model="b")
        phone = Talk(
            node, variables={"name": "Red"}, routing_instructions="For {name}, {absent}.", **settings
        )
        (job,) = phone.answer("Why?").jobs(v.Route)
        assert (job.sampling, job.intents[0].condition) == (("b", 40, 0, "low"), "Is Red")
        assert job.lines[0].content.startswith("For Red, NULL.")
        assert "Check who." in job.lines[0].content
        assert job.lines[-2:] == [("assistant", "This is node ask speaking."), ("user", "Why?")]


class TestReplies:
    def test_the_request_has_the_persona_the_prompt_and_the_nodes_settings(self):
        node = llm("a", prompt="Greet {name} and {absent}.", llm_config={"model": "small", "max_tokens": 7})
        phone = Talk(
            node, variables={"name": "Red"}, agent_information="You are a bank.", model="big", temperature=0.5
        )
        (job,) = phone.jobs(v.Generate)
        assert job.sampling == ("small", 7, 0.5, None)
        assert job.lines[0].content.startswith("You are a bank.")
        assert "Greet Red and NULL." in job.lines[0].content
        assert "'absent'" in phone.result["warnings"][0]

    @pytest.mark.parametrize(
        ("language", "shown"), [("hi", ["Namaste"]), ("fr", ["Hello", "Howdy", "Namaste"])]
    )
    def test_examples_are_the_active_languages_or_else_all(self, language, shown):
        node = llm("a", examples={"en": ["Hello", "Howdy"], "hi": "Namaste"})
        system = Talk(node, variables={"language": language}).jobs(v.Generate)[0].lines[0].content
        assert [word for word in ("Hello", "Howdy", "Namaste") if word in system] == shown
        assert f"language is {language}" in system

    def test_a_detected_language_reaches_rules_and_messages(self):
        node = static("ask", AGREES, when("detected_language", "eq", "hi", "bye"))
        phone = Talk(node, static("bye", say={"en": "Bye.", "hi": "Alvida."}), delays={"transcript": None})
        phone.listen().speak("").wait(0.3).feed(
            v.Transcribed(phone.jobs(v.Transcribe)[0].id, "main theek hoon", "hi")
        )
        assert phone.finish().heard[-1] == "Alvida."

    def test_silence_asks_for_other_words_and_is_no_turn(self):
        phone = Talk(llm("ask", AGREES, repeat_after_silence_seconds=3), replies=["First.", "Second."]).wait(
            6
        )
        assert (phone.heard, phone.turns, phone.jobs(v.Route)) == (["First.", "Second."], [], [])
        assert "other words" in phone.jobs(v.Generate)[1].lines[-1].content

    def test_roles_alternate_and_end_with_the_caller(self):
        nodes = static("news", always("ask"), wait_for_reply=False), llm("ask", AGREES)
        for job in Talk(*nodes, agent_welcome_message="Hello.").answer("Why?").jobs(v.Generate):
            roles = [line.role for line in job.lines]
            assert roles == ["system", "user", *["assistant", "user"] * (len(roles) // 2 - 1)]

    def test_history_is_bounded(self):
        phone = Talk(llm("ask", AGREES))
        for _ in range(40):
            phone.answer("Why?")
        assert 50 <= len(phone.jobs(v.Generate)[-1].lines) <= 53

    @pytest.mark.parametrize(
        "trouble", [{"replies": [""]}, {"delays": {"sentence": None}}, {"delays": {"sentence": 4.1}}]
    )
    @pytest.mark.parametrize(("fallback", "heard"), [("Press 1.", "Press 1."), ("", TROUBLE.text)])
    def test_with_no_reply_the_caller_hears_the_fallback_or_an_apology(self, trouble, fallback, heard):
        phone = Talk(llm("ask", AGREES, fallback_message=fallback), **trouble).wait(10)
        assert phone.heard[-1] == heard
        assert phone.times(v.Say)[-1] <= 4
        assert "language model failed" in phone.result["warnings"][0]

    def test_a_reply_that_breaks_off_keeps_what_was_said(self):
        phone = Talk(llm("bye", fallback_message="Bye."), delays={"sentence": None})
        phone.feed(v.Generated(job := phone.jobs(v.Generate)[0].id, "Thank you."))
        phone.feed(v.Failed(job, "HTTP 500"))
        assert (phone.finish().heard, phone.ending) == (["Thank you."], [(0.8, "completed")])

    def test_a_goodbye_waits_for_its_last_sentence(self):
        phone = Talk(llm("bye"), delays={"sentence": None})
        phone.feed(v.Generated(job := phone.jobs(v.Generate)[0].id, "Thanks."))
        phone.wait(2).feed(v.Generated(job, "Goodbye."))
        phone.feed(v.Finished(job))
        assert (phone.finish().heard, phone.ending) == (["Thanks. Goodbye."], [(2.4, "completed")])

    @pytest.mark.parametrize(
        ("fallback", "heard"), [("Press 1.", "Press 1."), ("Hi, {execution_id}.", APOLOGY.text)]
    )
    def test_with_the_voice_down_there_is_one_pre_rendered_excuse(self, fallback, heard):
        class Mute(Talk):
            def obey(self, command):
                broken = isinstance(command, v.Say) and command.phrase.personal
                return [v.Failed(command.id, "HTTP 500")] if broken else super().obey(command)

        assert Mute(llm("ask", AGREES, fallback_message=fallback), replies=["A.|B.|C."]).listen().heard == [
            heard
        ]

    def test_with_no_model_and_no_fallback_the_prompt_is_shown_as_such(self):
        phone = Talk(llm("ask", AGREES), has_model=False).listen()
        assert (phone.heard, phone.jobs(v.Generate)) == (["[prompt] Talk about ask."], [])
