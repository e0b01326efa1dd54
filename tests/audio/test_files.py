import numpy as np
import pytest
import soundfile

from tests.sounds import samples
from worker import UserError
from worker.audio.files import MAX_SECONDS, read_audio


def write(path, rate, hertz=440, channels=1, subtype=None):
    tone = 0.5 * np.sin(2 * np.pi * hertz * np.arange(rate) / rate)
    soundfile.write(path, np.column_stack([tone] * channels), rate, subtype)
    return path


@pytest.mark.parametrize(
    ("name", "rate", "channels", "subtype"),
    [
        ("a.wav", 8000, 1, "ULAW"),
        ("a.wav", 8000, 1, "ALAW"),
        ("a.wav", 11025, 1, "PCM_U8"),
        ("a.wav", 44100, 2, "PCM_16"),
        ("a.wav", 48000, 6, "PCM_24"),
        ("a.wav", 96000, 2, "FLOAT"),
        ("a.mp3", 44100, 2, None),
    ],
)
def test_recordings_keep_their_length_pitch_and_level(tmp_path, name, rate, channels, subtype):
    heard = samples(read_audio(write(tmp_path / name, rate, channels=channels, subtype=subtype)))
    assert len(heard) == 8000
    assert np.abs(np.fft.rfft(heard)).argmax() == 440
    assert heard.std() == pytest.approx(0.5 / 2**0.5, rel=0.06)


def test_a_pitch_too_high_for_the_phone_does_not_alias(tmp_path):
    assert samples(read_audio(write(tmp_path / "a.wav", 24000, hertz=6000))).std() < 0.01


def test_unusable_recordings_name_their_cause(tmp_path):
    (tmp_path / "text.wav").write_text("not audio at all")
    soundfile.write(tmp_path / "empty.wav", [], 8000)
    soundfile.write(tmp_path / "long.wav", np.zeros((MAX_SECONDS + 1) * 100), 100)
    for name, cause in (("text", "as audio"), ("empty", "no audio"), ("long", "over the limit")):
        with pytest.raises(UserError, match=cause):
            read_audio(tmp_path / f"{name}.wav")
