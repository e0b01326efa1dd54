"""A call in virtual time. Each word takes 0.4 s, so a default node's five words take 2 s."""

from datetime import UTC, datetime
from itertools import cycle

from tests.graphs import agent, graph
from worker.call import vocabulary as v
from worker.call.session import Session
from worker.simulate.virtual import VirtualCall

MONDAY_NOON_UTC = datetime(2027, 1, 4, 12, tzinfo=UTC).timestamp()


class Phone(VirtualCall):
    def __init__(self, *nodes, variables=None, has_model=False, **fields):
        self.log = []
        super().__init__(
            Session(agent(graph(*nodes, **fields)), "run", variables or {}, MONDAY_NOON_UTC, has_model)
        )

    def obey(self, command):
        self.log.append((round(self.now, 3), command))
        return super().obey(command)

    def wait(self, seconds):
        self.run(until=self.now + seconds)
        return self

    def listen(self):
        self.run(done=lambda: self.session.awaits_caller)
        return self

    def finish(self):
        self.run()
        return self

    def press(self, keys, gap=0.0):
        for key in keys:
            self.feed(v.KeyPressed(key))
            self.wait(gap)
        return self

    def send(self, name, id=None, **properties):
        self.feed(v.EventReceived(name, properties, id))
        return self

    def times(self, kind):
        return [at for at, command in self.log if isinstance(command, kind)]

    @property
    def said(self):
        return [command.phrase.text for _, command in self.log if isinstance(command, v.Say)]

    @property
    def heard(self):
        return [line["text"] for line in self.result["transcript"] if line["role"] == "agent"]

    @property
    def result(self):
        return self.session.result()

    @property
    def path(self):
        return self.result["node_path"]

    @property
    def data(self):
        return self.result["node_extracted_data"]

    @property
    def ending(self):
        return [(at, command.reason) for at, command in self.log if isinstance(command, v.HangUp)]


class DeafPhone(Phone):
    """A carrier that never returns a mark."""

    def schedule(self, at, fact):
        pass


class SlowVoicePhone(Phone):
    """Personal phrases are not answered until the test does it."""

    def obey(self, command):
        if isinstance(command, v.Say) and command.phrase.personal:
            self.log.append((round(self.now, 3), command))
            self.asked = command.id
            return []
        return super().obey(command)


class Talk(Phone):
    """A caller who talks, and services that take the given seconds. Answers come even after a `Cancel`.

    `routes` maps the words that a turn ends with to an intent's index and its arguments. `replies` are used
    in turn, with | between sentences. A delay of None means that the service never answers.
    """

    def __init__(self, *nodes, routes=None, replies=("Model says hello there now.",), delays=None, **fields):
        self.routes, self.replies = routes or {}, cycle(replies)
        self.delays = {"transcript": 0.15, "routing": 0.3, "sentence": 0.3} | (delays or {})
        super().__init__(*nodes, **{"has_model": True} | fields)

    def obey(self, command):
        facts = super().obey(command)
        match command:
            case v.Transcribe():
                self._answer("transcript", *facts)
                return []
            case v.Route(id, _, _, turn, intents):
                index, arguments = next(
                    (r for end, r in self.routes.items() if turn.endswith(end)), (None, {})
                )
                self._answer(
                    "routing",
                    v.Routed(id, intents[index].name if isinstance(index, int) else index, arguments),
                )
            case v.Generate(id):
                sentences = filter(None, next(self.replies).split("|"))
                self._answer("sentence", *(v.Generated(id, text) for text in sentences), v.Finished(id))
        return facts

    def _answer(self, stage, *facts):
        for fact in facts if self.delays[stage] is not None else ():
            self.schedule(self.now + self.delays[stage], fact)

    def speak(self, text, seconds=0.6):
        """Returns at the last word. Unless more comes, the pause shows 0.2 s later and the end 0.5 s."""
        ending = any(isinstance(fact, v.SpeechEnded) for _, fact in self._due)
        self._due = [due for due in self._due if not isinstance(due[1], v.SpeechPaused | v.SpeechEnded)]
        self.utterance = f"{self.utterance} {text}" if ending else text
        self.feed(v.SpeechStarted())
        self.wait(seconds)
        self.schedule(self.now + 0.2, v.SpeechPaused())
        self.schedule(self.now + 0.5, v.SpeechEnded())
        return self

    def answer(self, text):
        return self.listen().speak(text).wait(0.5).listen()

    def jobs(self, kind):
        return [command for _, command in self.log if isinstance(command, kind)]

    @property
    def turns(self):
        return [line["text"] for line in self.result["transcript"] if line["role"] == "caller"]
