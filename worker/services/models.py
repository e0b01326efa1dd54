"""Fetches models from their makers on first use. After that, nothing here needs a network."""

import hashlib
import re
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from worker import UserError
from worker.atomic import draft

SILERO_VERSION = "6.3"
SILERO_SHA256 = "f6f4407b41e05e277e7f5cfd9b9ae957b1dfe763c6076a934734c0b448e09b31"
DEFAULT_VOICE = "en_US-ljspeech-medium"
VOICES_REPOSITORY = "rhasspy/piper-voices"


def silero(model_dir: Path) -> Path:
    path = model_dir / f"silero_vad-{SILERO_VERSION}.onnx"
    if not (path.exists() and hashlib.sha256(path.read_bytes()).hexdigest() == SILERO_SHA256):
        print(f"Fetching the Silero voice detector into {model_dir}", file=sys.stderr)
        model_dir.mkdir(parents=True, exist_ok=True)
        with draft(path, [_silero_from_wheel()]) as finished:
            finished.replace(path)
    return path


def _silero_from_wheel() -> bytes:
    # Installing the wheel would bring PyTorch. pip also knows the user's index, proxy and certificates.
    with tempfile.TemporaryDirectory() as folder:
        options = ["--no-deps", "--only-binary=:all:", "--disable-pip-version-check", "--dest", folder]
        command = [sys.executable, "-m", "pip", "download", *options, f"silero-vad=={SILERO_VERSION}"]
        if subprocess.run(command, stdin=subprocess.DEVNULL, stdout=2).returncode:
            raise UserError(
                "Cannot fetch Silero; pip says why above. Go online, or copy in a filled --model-dir."
            )
        with zipfile.ZipFile(next(Path(folder).glob("*.whl"))) as wheel:
            model = wheel.read("silero_vad/data/silero_vad.onnx")
    if hashlib.sha256(model).hexdigest() != SILERO_SHA256:
        raise UserError("The Silero model that pip fetched is not the published one. Check pip's index.")
    return model


def piper_voice(name: str, model_dir: Path) -> Path:
    """A voice's weights, which have their settings beside them, from its name or its own path."""
    if name.endswith(".onnx"):
        return Path(name)
    if not (match := re.fullmatch(r"(([a-z]{2,3})_[A-Z]{2})-(\w+)-(\w+)", name)):
        raise UserError(
            f"{name!r} is not a Piper voice. Give a name like en_US-john-medium, or an .onnx file."
        )
    locale, language, speaker, quality = match.groups()
    weights = f"{language}/{locale}/{speaker}/{quality}/{name}.onnx"
    hub_file(VOICES_REPOSITORY, f"{weights}.json", model_dir)
    return hub_file(VOICES_REPOSITORY, weights, model_dir)


def hub_file(repository: str, file: str, model_dir: Path) -> Path:
    """A file from Hugging Face."""
    if not (path := model_dir / repository / file).exists():
        from huggingface_hub import hf_hub_download

        print(f"Fetching {path.name} from {repository} into {model_dir}", file=sys.stderr)
        try:
            hf_hub_download(repository, file, local_dir=model_dir / repository)
        except Exception as error:  # The hub's errors share no narrower base with its HTTP client's.
            fix = "Check the name and the network, or copy in a filled --model-dir."
            raise UserError(f"Cannot fetch {path.name} from {repository}. {fix}\n{error}") from error
    return path
