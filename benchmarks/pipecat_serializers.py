"""Run by `carriers.py` in Pipecat's environment: what its serializers read, and what they send."""

import asyncio
import base64
import json
import sys
from types import SimpleNamespace

from pipecat.frames import frames
from pipecat.serializers.exotel import ExotelFrameSerializer as Exotel
from pipecat.serializers.plivo import PlivoFrameSerializer as Plivo
from pipecat.serializers.telnyx import TelnyxFrameSerializer as Telnyx
from pipecat.serializers.twilio import TwilioFrameSerializer as Twilio
from pipecat.serializers.vonage import VonageFrameSerializer as Vonage

SERIALIZERS = {
    "twilio": lambda id, *_: Twilio(id, params=Twilio.InputParams(auto_hang_up=False)),
    "plivo": lambda id, *_: Plivo(id, params=Plivo.InputParams(auto_hang_up=False)),
    "telnyx": lambda id, name, _: Telnyx(id, name, "PCMU", params=Telnyx.InputParams(auto_hang_up=False)),
    "exotel": lambda id, _, rate: Exotel(id, params=Exotel.InputParams(exotel_sample_rate=rate)),
    "vonage": lambda id, _, rate: Vonage(Vonage.InputParams(vonage_sample_rate=rate)),
}


async def exchange(carrier: str, settings: list, messages: list) -> dict:
    serializer = SERIALIZERS[carrier](*settings)
    await serializer.setup(SimpleNamespace(audio_in_sample_rate=8000))
    read = [
        await serializer.deserialize(m["text"] if "text" in m else base64.b64decode(m["data"]))
        for m in messages
    ]
    audio = b"".join(frame.audio for frame in read if isinstance(frame, frames.InputAudioRawFrame))
    keys = "".join(frame.button.value for frame in read if isinstance(frame, frames.InputDTMFFrame))
    clear = await serializer.serialize(frames.InterruptionFrame())
    media = await serializer.serialize(frames.OutputAudioRawFrame(audio[:6400], 8000, 1))
    return {
        "pcm": base64.b64encode(audio).decode(),
        "keys": keys,
        "clear": clear,
        "media": media if isinstance(media, str) else None,
    }


print(json.dumps([asyncio.run(exchange(**each)) for each in json.load(sys.stdin)]))
