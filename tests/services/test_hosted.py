"""Each hosted service's client, against its stand-in."""

import asyncio
import logging

import pytest

from tests.graphs import agent, graph, intent, key, llm, static
from tests.sounds import samples, tones
from worker import UserError
from worker.audio import codec
from worker.audio.formats import Incoming
from worker.call import vocabulary as v
from worker.cli.options import MODEL_DIR
from worker.graph.messages import Phrase
from worker.graph.schema import Parameter
from worker.services import ServiceError
from worker.services.catalogue import Catalogue
from worker.services.queue import Need
from worker.services.recognisers import deepgram

ASK = llm("ask", intent("Agrees", "bye"))
ELEVEN = {"provider": "elevenlabs", "provider_config": {"voice_id": "a" * 20}}
HOSTED = {"transcriber": {"provider": "deepgram"}, "synthesizer": ELEVEN}
SOUND = codec.decode(tones(0.6, 300))
LINES = [v.Line("user", "I will pay on Friday")]
INTENTS = [v.Intent("paid", "Has settled", {}), v.Intent("promise", "Will pay", {"day": Parameter()})]


@pytest.fixture
async def equip(stand_ins, tmp_path):
    async def equip(node=ASK, model="", variables=None, **fields):
        environment = stand_ins.variables | (variables or {})
        made.append(catalogue := Catalogue(MODEL_DIR, tmp_path, model=model, environment=environment))
        fields = {name.rstrip("_"): value for name, value in (HOSTED | fields).items()}
        kit = catalogue.kit(agent(graph(node, **fields)))
        await catalogue.check()
        return kit

    made = []
    yield equip
    for catalogue in made:
        await catalogue.close()


async def answers(kit, job):
    return [answer async for answer in kit.mind.answers(job)]


def route(model="", effort=None):
    return v.Route(1, v.Sampling(model, 50, 0, effort), LINES, LINES[0].content, INTENTS)


class TestStartUp:
    @pytest.mark.parametrize(
        ("change", "fix"),
        [
            ({"variables": {"OPENAI_API_KEY": "wrong-key"}}, "refused the key. Set OPENAI_API_KEY"),
            ({"variables": {"DEEPGRAM_API_KEY": "wrong-key"}}, "Check DEEPGRAM_API_KEY"),
            ({"variables": {"ELEVENLABS_API_KEY": "wrong-key"}}, "Set ELEVENLABS_API_KEY"),
            ({"variables": {"DEEPGRAM_API_KEY": " "}}, "Set DEEPGRAM_API_KEY, or pass --speech local"),
            (
                {"variables": {"OPENAI_API_KEY": "", "OPENAI_BASE_URL": ""}, "model_": "m"},
                "or pass --model none",
            ),
            ({"model_": "gpt-9"}, "no model 'gpt-9'"),
            ({"routing_model": "gpt-9"}, "no model 'gpt-9'"),
            ({"provider": "anthropic", "model_": "x"}, "'anthropic' is not supported"),
            ({"transcriber": {"provider": "deepgram", "model": "nove-3"}}, "refused 'nove-3'"),
            ({"transcriber": {"provider": "azure"}}, "'azure' is not supported"),
            ({"synthesizer": ELEVEN | {"provider_config": {"voice_id": "x"}}}, "no voice 'x'"),
            (
                {"synthesizer": ELEVEN | {"provider_config": {"voice_id": "a" * 20, "model": "m"}}},
                "no model 'm'",
            ),
            ({"synthesizer": {"provider": "openai", "provider_config": {"model": "m"}}}, "no model 'm'"),
        ],
    )
    async def test_names_the_fix_before_any_paid_request(self, equip, stand_ins, change, fix):
        with pytest.raises(UserError, match=fix) as refusal:
            await equip(**change)
        assert "wrong-key" not in str(refusal.value)
        assert not stand_ins.counts

    async def test_needs_no_key_for_a_service_that_the_graph_never_uses(self, equip):
        keyless = {"OPENAI_API_KEY": "", "OPENAI_BASE_URL": "", "DEEPGRAM_API_KEY": ""}
        kit = await equip(static("menu", key(1, "bye")), variables=keyless, model_="gpt-4.1-mini")
        assert (kit.recogniser, kit.mind.router, kit.mind.writer) == (None, None, None)

    async def test_a_service_that_is_down_is_only_a_warning(self, equip, closed_port, caplog):
        down = f"127.0.0.1:{closed_port}"
        urls = {"OPENAI_BASE_URL": f"http://{down}", "DIALGRAPH_ELEVENLABS_URL": f"http://{down}"}
        await equip(variables=urls | {"DIALGRAPH_DEEPGRAM_URL": f"ws://{down}"})
        assert caplog.text.count("Could not check") == 3

    @pytest.mark.parametrize(
        ("more", "sent"), [({}, "none"), ({"DIALGRAPH_CUSTOM_API_KEY": "theirs"}, "theirs")]
    )
    def test_the_openai_key_is_never_given_to_a_server_that_a_graph_names(self, more, sent):
        catalogue = Catalogue(MODEL_DIR, environment={"OPENAI_API_KEY": "mine"} | more)
        mind = catalogue.mind(agent(graph(ASK, base_url="https://x.example/v1", model="m")))
        assert mind.writer._client.api_key == mind.router._client.api_key == sent


class TestLanguage:
    async def test_a_reply_streams_in_sentences(self, equip, stand_ins):
        stand_ins.reply = "**Hello** there. How are you?"
        job = v.Generate(1, v.Sampling("", 100, 0.1, None), LINES)
        assert await answers(await equip(), job) == [
            v.Generated(1, "Hello there."),
            v.Generated(1, "How are you?"),
            v.Finished(1),
        ]
        assert stand_ins.requests[-1][1]["model"] == "gpt-5.4-mini"

    async def test_intents_are_functions_with_one_more_to_stay(self, equip, stand_ins):
        assert await answers(await equip(), route()) == [v.Routed(1, "promise", {"day": LINES[0].content})]
        request = stand_ins.requests[-1][1]
        assert [tool["function"]["name"] for tool in request["tools"]] == [
            "paid",
            "promise",
            "stay_on_current_node",
        ]
        assert (request["tool_choice"], request["max_completion_tokens"]) == ("required", 50)

    async def test_the_model_option_overrides_every_graph(self, equip, stand_ins):
        await answers(await equip(model="gpt-4.1", provider="anthropic", model_="x"), route("x"))
        assert stand_ins.requests[-1][1]["model"] == "gpt-4.1"

    async def test_a_model_that_refuses_tools_with_reasoning_gets_effort_none(self, equip, stand_ins, caplog):
        caplog.set_level(logging.WARNING)
        kit = await equip()
        for _ in range(2):
            assert (await answers(kit, route("gpt-5.5", "low")))[0].intent == "promise"
        assert stand_ins.requests[-1][1]["reasoning_effort"] == "none"
        assert caplog.text.count("effort none") == 1

    async def test_a_reply_keeps_its_effort_and_drops_a_refused_temperature(self, equip, stand_ins):
        await answers(await equip(), v.Generate(1, v.Sampling("gpt-5.5", 100, 0.1, "low"), LINES))
        assert (
            stand_ins.requests[-1][1]["reasoning_effort"],
            "temperature" in stand_ins.requests[-1][1],
        ) == ("low", False)

    @pytest.mark.parametrize(
        ("fault", "cause"), [("error", "HTTP 500"), ("cut", "not a function"), ("empty", "not a function")]
    )
    async def test_routing_faults_are_named_and_never_retried(self, equip, stand_ins, fault, cause):
        stand_ins.faults["routing"] = fault, 1
        with pytest.raises(ServiceError, match=cause):
            await answers(await equip(), route())
        assert stand_ins.counts["routing"] == 1


@pytest.mark.parametrize("block", [ELEVEN, {"provider": "openai"}], ids=["elevenlabs", "openai"])
class TestVoices:
    phrase = Phrase("You owe <b> $5.50.", "en", personal=True)

    async def test_audio_streams_with_no_seam_and_no_lost_tail(self, equip, stand_ins, block):
        chunks = [
            chunk async for chunk in (await equip(synthesizer=block)).clips.stream(self.phrase, Need.NOW)
        ]
        request, heard = stand_ins.requests[-1][1], samples(b"".join(chunks))
        text = request.get("text") or request["input"]
        assert text.split() == ["You", "owe", "b", "5", "dollars", "and", "50", "cents."]
        assert len(chunks) > 2
        assert len(heard) == pytest.approx(len(text) * 8000 / 15, abs=1)
        assert abs(heard[1:-9] - heard[:-10]).max() < 0.045

    @pytest.mark.parametrize("fault", ["error", "cut", "empty"])
    async def test_a_failed_render_is_never_cached(self, equip, stand_ins, tmp_path, block, fault):
        clips, stand_ins.faults["audio"] = (await equip(synthesizer=block)).clips, (fault, 1)
        with pytest.raises(ServiceError):
            _ = [_ async for _ in clips.stream(self.phrase, Need.NOW)]
        with pytest.raises(UserError, match="Cannot render"):
            await clips.preload({Phrase("A sentence that is the same for all.")})
        assert (clips.get(self.phrase), list(tmp_path.iterdir())) == (None, [])


@pytest.mark.parametrize("size", [1, 7, 45, 10_000])
def test_a_wav_header_and_split_samples_make_no_pop(size):
    data, incoming = codec.wav(SOUND), Incoming(pcm_rate=24_000)
    audio = b"".join(incoming.add(data[n : n + size]) for n in range(0, len(data), size)) + incoming.add(
        b"", True
    )
    assert abs(samples(audio) - codec.to_samples(SOUND)).max() < 0.01


class TestRecognisers:
    async def hear(self, ear, pieces=1):
        ear.begin()
        for _ in range(pieces):
            ear.add(SOUND)
            heard = await asyncio.wait_for(ear.words(final=True), 5)
        return heard.text

    @pytest.fixture
    async def ear(self, equip, stand_ins):
        stand_ins.transcripts = ["One.", "Two.", "Three."]
        ear = (
            await equip(transcriber={"provider": "deepgram", "model": "nova-3", "keywords": "UPI, NEFT"})
        ).recogniser("en")
        yield ear
        ear.close()

    async def test_deepgram_joins_the_parts_of_an_utterance_and_keeps_utterances_apart(self, ear):
        assert [await self.hear(ear, pieces=2), await self.hear(ear)] == ["One. Two.", "Three."]

    async def test_deepgram_guesses_while_the_caller_talks(self, ear, stand_ins):
        ear.begin()
        ear.add(SOUND)
        assert ((await ear.words(final=False)).text, stand_ins.counts["transcript"]) == ("One.", 0)

    @pytest.mark.parametrize("heard_before", [0, 1])
    async def test_a_dropped_stream_reconnects_without_losing_the_utterance(
        self, ear, stand_ins, heard_before
    ):
        if heard_before:
            await self.hear(ear)
        stand_ins.faults["transcript"] = "cut", 1
        hearing = asyncio.create_task(self.hear(ear))
        while stand_ins.counts["transcript"] < heard_before + 2:
            await asyncio.sleep(0.01)
        stand_ins.faults.clear()
        assert await hearing == "One."
        assert stand_ins.requests[-1][1]["duration"] == 0.6

    async def test_a_hung_stream_fails_the_utterance_and_is_replaced(self, ear, stand_ins, monkeypatch):
        with monkeypatch.context() as patch:
            patch.setattr(deepgram, "FINALIZE_SECONDS", 0.2)
            stand_ins.faults["transcript"] = "hang", 1
            with pytest.raises(ServiceError, match="did not answer"):
                await self.hear(ear)
        stand_ins.faults.clear()
        assert await self.hear(ear) == "One."

    async def test_a_long_recording_is_not_sent_again_at_every_pause(self, equip, stand_ins):
        ear = (await equip(transcriber={"provider": "openai"})).recogniser("en")
        assert await self.hear(ear, pieces=13) == "Yes. Yes."
        assert stand_ins.requests[-1][1] == {"model": "gpt-transcribe", "bytes": 44 + 2 * len(SOUND)}
