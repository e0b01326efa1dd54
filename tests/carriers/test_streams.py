"""Our codecs against our callers, and each against what is written down elsewhere."""

import json
from base64 import b64encode
from math import inf

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from plivo_stream import types as plivo_sdk

from tests.sounds import frames, samples, tones
from worker.audio.formats import OURS, Format, Transcoder
from worker.call.vocabulary import KeyPressed, Played
from worker.callers.peers import PEERS
from worker.carriers.pacer import Pacer
from worker.carriers.parameters import as_text, as_variables, packed
from worker.carriers.streams import CODECS
from worker.carriers.wire import Started, StreamError

LINES = [(name, format) for name, kind in PEERS.items() for format in kind.formats]
TONE = tones(1, 440)


def started(name, format=None, query=None):
    peer, wire = PEERS[name]("call", format), CODECS[name](query or {})
    *_, start = map(wire.receive, peer.opening({}))
    assert start.call_id == "call"
    return peer, wire


def drain(pacer, peer, now):
    heard = []
    while message := pacer.next(now):
        heard.append(peer.receive(message[0] if message[1] else message[0].decode()))
    return heard


def purity(audio):
    """The share of the power that is at 440 Hz."""
    power = np.abs(np.fft.rfft(samples(audio[2000:6000]))) ** 2
    return power[220] / power.sum()


@pytest.mark.parametrize(("name", "format"), LINES)
def test_a_tone_crosses_each_line_cleanly_both_ways(name, format):
    peer, wire = started(name, format)
    messages = filter(None, map(peer.media, frames(TONE)))
    inbound = Transcoder(wire.inbound, OURS)
    assert purity(b"".join(inbound.add(m if peer.is_binary else wire.receive(m)) for m in messages)) > 0.995
    pacer = Pacer(wire)
    for piece in frames(TONE, 777):
        pacer.play(piece)
    pacer.mark(7)
    *media, mark = drain(pacer, peer, 0)
    assert purity(b"".join(each.audio for each in media)) > 0.995
    assert (wire.receive(peer.mark(mark.name)), wire.receive(peer.key("#"))) == (Played(7), KeyPressed("#"))


@settings(max_examples=150)
@given(
    st.sampled_from(LINES),
    st.lists(st.lists(st.sampled_from([1, 161, 3333, 40_001, 500_000]), max_size=3), max_size=3),
)
def test_any_clips_arrive_whole_in_order_without_a_gap_or_an_overrun(line, clips):
    peer, wire = started(*line)
    pacer, now, playing_until, lengths = Pacer(wire), 0, 0, [0]
    for id, pieces in enumerate(clips):
        for size in pieces:
            pacer.play(b"\x20" * size)
        pacer.mark(id)
    while now < inf:
        assert now <= playing_until
        for heard in drain(pacer, peer, now):
            playing_until += len(heard.audio) / 8000
            lengths[-1] += len(heard.audio)
            lengths += [0] if heard.event == "mark" else []
        assert playing_until - now <= peer.buffer_seconds
        now = pacer.resume_at
    for pieces, length in zip(clips, lengths[:-1], strict=True):
        assert 0 <= length - sum(pieces) <= (1600 if line[0] == "exotel" else 160)


@pytest.mark.parametrize(("name", "format"), LINES)
def test_nothing_carries_past_a_clear(name, format):
    peer, wire = started(name, format)
    (pacer := Pacer(wire)).play(TONE * 90)
    pacer.mark(1)
    pacer.next(0)
    pacer.clear()
    pacer.play(b"\xff" * 4000)
    pacer.mark(2)
    clear, *media, mark = drain(pacer, peer, 0)
    assert (clear.event, mark.name) == ("clear", "2")
    assert np.abs(samples(b"".join(each.audio for each in media))).max() < 0.001


@pytest.mark.parametrize(
    ("name", "ours", "theirs"),
    [
        ("twilio", b"x-mulaw", b"opus"),
        ("twilio", b'"channels":1', b'"channels":2'),
        ("plivo", b"8000", b"44100"),
        ("telnyx", b"PCMU", b"G722"),
        ("exotel", b"base64", b"amr"),
        ("vonage", b"l16", b"opus"),
        ("asterisk", b"ulaw", b"g729"),
    ],
)
def test_an_unsupported_codec_is_refused_by_name(name, ours, theirs):
    with pytest.raises(
        StreamError, match=f"unsupported audio.*{theirs.decode()[-1 if b':' in theirs else 0 :]}"
    ):
        CODECS[name]({}).receive(PEERS[name]().opening({})[-1].replace(ours, theirs))


@pytest.mark.parametrize(
    ("name", "spoil"),
    [
        *(
            (name, lambda wire, size=size: wire.media(bytes(size)))
            for name, size in [("telnyx", 159), ("exotel", 2880), ("exotel", 3202)]
        ),
        *((name, lambda wire: wire.media(b"RIFF" + bytes(3196))) for name in ("twilio", "plivo", "asterisk")),
        ("vonage", lambda wire: bytes(640)),
        ("asterisk", lambda wire: bytes(170)),
        ("asterisk", lambda wire: bytes(65_600)),
        ("plivo", lambda wire: wire.media(bytes(50_000))),
        ("plivo", lambda wire: wire.media(bytes(160)).replace(b"8000", b"16000")),
        *((name, lambda wire: wire.clear().replace(b'"}', b'x"}').decode()) for name in PEERS),
        *((name, lambda wire: wire.mark(1).replace(b"{", b'{"x":1,', 1).decode()) for name in PEERS),
    ],
)
def test_callers_are_as_strict_as_their_carriers(name, spoil):
    peer, wire = started(name)
    message = spoil(wire)
    with pytest.raises(StreamError, match="would reject"):
        peer.receive(message.decode() if message[:1] == b"{" else message)


@pytest.mark.parametrize("format", [OURS, Format("pcm16", 16_000)])
def test_plivos_own_models_read_both_directions(format):
    peer, wire = PEERS["plivo"]("call", format), CODECS["plivo"]({})
    wire.receive(start := peer.opening({})[0])
    media = next(filter(None, map(peer.media, frames(TONE))))
    for model, message in {
        plivo_sdk.StartEvent: start,
        plivo_sdk.MediaEvent: media,
        plivo_sdk.DtmfEvent: peer.key("1"),
        plivo_sdk.PlayedStreamEvent: peer.mark("1"),
        plivo_sdk.ClearedAudioEvent: peer.cleared(),
    }.items():
        assert model.model_validate_json(message).event == json.loads(message)["event"]
    ours = wire.media(b"ab"), wire.mark(1), wire.clear()
    for model, message in zip(
        (plivo_sdk.PlayAudioEvent, plivo_sdk.CheckpointEvent, plivo_sdk.ClearAudioEvent), ours, strict=True
    ):
        assert model.model_validate_json(message).model_dump(by_alias=True) == json.loads(message)


@pytest.mark.parametrize(
    "headers", ["a=1,b=x:y", "a=1;b=x:y", '{"a": "1", "b": "x:y"}', "{X-PH-a: 1, X-PH-b: x:y}"]
)
def test_plivos_extra_headers_in_each_spelling(headers):
    start = json.loads(PEERS["plivo"]().opening({})[0]) | {"extra_headers": headers}
    assert CODECS["plivo"]({}).receive(json.dumps(start).encode()).parameters == {"a": "1", "b": "x:y"}


def test_telnyx_has_a_codec_for_each_direction_and_frames_that_come_out_of_order():
    _, wire = started("telnyx", Format("alaw"))
    assert (wire.inbound, wire.outbound) == (Format("alaw"), OURS)
    assert started("telnyx", query={"bidirectional_codec": "PCMA"})[1].outbound == Format("alaw")
    media = [
        {"chunk": str(n), "payload": b64encode(bytes([n])).decode()} for n in (1, 3, 2, 2, 5, 6, 7, 8, 4, 9)
    ]
    heard = [wire.receive(json.dumps({"event": "media", "media": each}).encode()) for each in media]
    assert list(b"".join(filter(None, heard))) == [1, 2, 3, 5, 6, 7, 8, 9]


def test_asterisk_in_plain_text_with_flow_control():
    wire = CODECS["asterisk"]({})
    start = b"MEDIA_START connection_id:c channel_id:pbx-1.7 format:slin16 optimal_frame_size:640"
    assert (wire.receive(start), wire.inbound) == (Started("pbx-1.7", {}), Format("pcm16", 16_000))
    assert wire.receive(b"DTMF_END digit:5 channel_id:pbx-1.7") == KeyPressed("5")
    assert (
        wire.receive(b"MEDIA_MARK_PROCESSED 3")
        == wire.receive(b"MEDIA_MARK_PROCESSED correlation_id:3")
        == Played(3)
    )
    assert (wire.mark(3), wire.clear(), wire.hang_up()) == (b"MARK_MEDIA 3", b"FLUSH_MEDIA", b"HANGUP")
    (pacer := Pacer(wire)).play(TONE * 5)
    wire.receive(b"MEDIA_XOFF")
    assert (pacer.next(0), pacer.resume_at) == (None, inf)
    wire.receive(b"MEDIA_XON")
    assert pacer.next(0)[1]


json_values = st.recursive(
    st.text() | st.booleans() | st.integers() | st.none(), lambda inner: st.lists(inner, max_size=2)
)


@given(st.dictionaries(st.text("abc_é", min_size=1), json_values))
def test_variables_keep_their_types_through_a_carrier(variables):
    assert as_variables(as_text(variables)) == as_variables(packed(as_text(variables), ())) == variables


@given(st.sampled_from(list(CODECS)), st.data())
def test_a_message_with_a_wrong_value_anywhere_is_taken_or_refused_but_breaks_nothing(name, data):
    def spoil(value):
        if not isinstance(value, dict) or not value or data.draw(st.integers(0, 5)) == 0:
            return data.draw(json_values)
        return value | {(key := data.draw(st.sampled_from(list(value)))): spoil(value[key])}

    peer, wire = PEERS[name](), CODECS[name]({})
    for message in (peer.opening({})[-1], peer.key("1"), peer.mark("1")):
        try:
            received = wire.receive(json.dumps(spoil(json.loads(message))).encode())
        except StreamError:
            continue
        assert received is None or isinstance(received, Started | KeyPressed | Played)


def test_a_telnyx_frame_with_no_number_passes_those_that_are_held():
    _, wire = started("telnyx")
    media = [{"chunk": n, "payload": b64encode(bytes([n or 0])).decode()} for n in (1, 3, None, 2)]
    heard = [wire.receive(json.dumps({"event": "media", "media": each}).encode()) for each in media]
    assert list(b"".join(filter(None, heard))) == [1, 0, 2, 3]


@pytest.mark.parametrize("name", ["twilio", "telnyx"])
def test_parameters_too_deep_to_log_are_refused(name):
    start = PEERS[name]().opening({"a": "deep"})[-1].replace(b'"deep"', b"[" * 400 + b"]" * 400)
    with pytest.raises(StreamError, match="over 64 levels"):
        CODECS[name]({}).receive(start)


@pytest.mark.parametrize("text", ["1e999", "NaN", "[" * 100 + "]" * 100])
def test_a_value_that_no_result_could_hold_stays_text(text):
    assert as_variables({"a.json": text}) == {"a.json": text}
