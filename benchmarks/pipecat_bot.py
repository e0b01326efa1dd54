"""The benchmark's keypad menu as a Pipecat bot, tuned as far as we know how. It runs in its own environment.

Usage: pipecat_bot.py LISTENING_FD PROMPT.wav
"""

import copy
import gc
import json
import sys
import wave

import uvicorn
from fastapi import FastAPI, WebSocket
from loguru import logger
from pipecat.audio.vad import silero
from pipecat.frames.frames import InputAudioRawFrame, InputDTMFFrame, OutputAudioRawFrame
from pipecat.pipeline.pipeline import Pipeline
from pipecat.pipeline.worker import PipelineParams, PipelineWorker
from pipecat.processors.audio.vad_processor import VADProcessor
from pipecat.processors.frame_processor import FrameProcessor
from pipecat.serializers.twilio import TwilioFrameSerializer
from pipecat.transports.websocket.fastapi import FastAPIWebsocketParams, FastAPIWebsocketTransport
from pipecat.workers.runner import WorkerRunner

logger.remove()
with wave.open(sys.argv[2]) as file:
    PROMPT = file.readframes(file.getnframes())
# Every call shares one ONNX session. A call's state is replaced at each step, so that is not shared.
_loaded = silero.SileroVADAnalyzer()._model
silero.SileroOnnxModel = lambda *_, **__: copy.copy(_loaded)

app = FastAPI()


class Menu(FrameProcessor):
    async def process_frame(self, frame, direction):
        await super().process_frame(frame, direction)
        if isinstance(frame, InputDTMFFrame):
            await self.broadcast_interruption()
            await self.push_frame(OutputAudioRawFrame(PROMPT, 8000, 1))
        elif not isinstance(frame, InputAudioRawFrame):
            await self.push_frame(frame, direction)


@app.websocket("/stream/twilio/agent")
async def stream(socket: WebSocket):
    await socket.accept()
    await socket.receive_text()
    sid = json.loads(await socket.receive_text())["streamSid"]
    serializer = TwilioFrameSerializer(sid, params=TwilioFrameSerializer.InputParams(auto_hang_up=False))
    params = FastAPIWebsocketParams(audio_in_enabled=True, audio_out_enabled=True, serializer=serializer)
    transport = FastAPIWebsocketTransport(socket, params)
    vad = VADProcessor(vad_analyzer=silero.SileroVADAnalyzer(), enable_direct_mode=True)
    worker = PipelineWorker(
        Pipeline([transport.input(), vad, Menu(enable_direct_mode=True), transport.output()]),
        params=PipelineParams(audio_in_sample_rate=8000, audio_out_sample_rate=8000),
        enable_rtvi=False,
        enable_turn_tracking=False,
        idle_timeout_secs=None,
    )

    @transport.event_handler("on_client_connected")
    async def greet(*_):
        await worker.queue_frame(OutputAudioRawFrame(PROMPT, 8000, 1))

    @transport.event_handler("on_client_disconnected")
    async def leave(*_):
        await worker.cancel()

    runner = WorkerRunner(handle_sigint=False)
    await runner.add_workers(worker)
    await runner.run()


gc.freeze()
print("ready", flush=True)
options = {"loop": "uvloop", "ws": "websockets-sansio", "ws_per_message_deflate": False, "log_level": "error"}
uvicorn.run(app, fd=int(sys.argv[1]), timeout_graceful_shutdown=1, **options)
