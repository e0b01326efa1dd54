import json
import subprocess

import pytest

from tests.cli.conftest import COMMAND
from tests.graphs import graph, intent, llm
from worker.audio.files import write_wav
from worker.cli.options import EXAMPLES
from worker.server.switchboard import stream_url

REMINDER = EXAMPLES / "payment_reminder.json"
NAMED = graph(
    llm("ask", intent("The caller agrees", "bye"), prompt="Ask {name} to agree."), model="gpt-4.1-mini"
)


@pytest.fixture
def stand_ins():
    def start(*flags):
        started.append(
            process := subprocess.Popen(
                [*COMMAND, "stand-ins", "--port=0", *flags], stdout=subprocess.PIPE, text=True
            )
        )
        return dict(pair.split("=", 1) for pair in process.stdout.readline().split()[1:])

    started = []
    yield start
    for process in started:
        process.terminate()
        process.communicate()


def test_the_payment_reminder_runs_by_voice_with_no_key_and_offline(dialgraph, serve, voice, tmp_path):
    assert dialgraph("render", REMINDER).returncode == 0
    server = serve(REMINDER, HF_HUB_OFFLINE="1", PIP_NO_INDEX="1")
    write_wav(tmp_path / "paid.wav", voice.speak("I have already paid that bill."))
    (tmp_path / "call.yaml").write_text(
        "- listen\n- say: Yes, that is me speaking.\n- listen\n- play: paid.wav\n"
    )
    url = stream_url(server.url, "twilio", "payment_reminder")
    done = dialgraph("call", url, "--script", "call.yaml", "--timeout", "60")
    assert (done.returncode, "the agent hung up" in done.stdout) == (0, True)
    assert "remind -> paid: intent edge 1" in (tmp_path / "log").read_text()


def test_chat_routes_and_captures_with_no_model(dialgraph):
    result = json.loads(
        dialgraph("chat", REMINDER, "--json", input="Who is this?\nYes.\nOn 5 November.\n").stdout
    )
    assert result["node_path"] == ["confirm", "remind", "promise"]
    assert result["node_extracted_data"] == {"promised_date": "5 November"}


def test_chat_goes_on_without_a_key_and_marks_the_prompt(dialgraph, write):
    done = dialgraph("chat", write(NAMED), "--var", "name=Red", input="Yes, I agree.\n")
    assert "[prompt] Ask Red to agree." in done.stdout
    assert "Node path: ask -> bye" in done.stdout
    assert "OPENAI_API_KEY" in done.stderr


def test_serve_does_not(dialgraph, write):
    done = dialgraph("serve", write(NAMED), "--port=0")
    assert (done.returncode, "Set OPENAI_API_KEY, or pass --model none" in done.stderr) == (1, True)


@pytest.mark.parametrize(("flags", "path"), [([], ["ask", "bye"]), (["--delay=routing=2500"], ["ask"])])
def test_chat_uses_a_model_and_its_deadlines(dialgraph, write, stand_ins, flags, path):
    variables = stand_ins("--reply=Do you agree?", *flags)
    result = json.loads(
        dialgraph("chat", write(NAMED), "--json", input="Why?\nAgreed.\n", **variables).stdout
    )
    assert [line["text"] for line in result["transcript"]][:3] == ["Do you agree?", "Why?", "Do you agree?"]
    assert result["node_path"] == path


def test_a_bad_stand_in_option_names_the_right_form(dialgraph):
    assert "MILLISECONDS" in dialgraph("stand-ins", "--delay", "llm=3").stderr
