"""A call in virtual time. Each word takes 0.4 s, so a default node's five words take 2 s."""

from datetime import UTC, datetime

from tests.graphs import agent, graph
from worker.call import vocabulary as v
from worker.call.session import Session
from worker.simulate.virtual import VirtualCall

MONDAY_NOON_UTC = datetime(2027, 1, 4, 12, tzinfo=UTC).timestamp()


class Phone(VirtualCall):
    def __init__(self, *nodes, variables=None, **fields):
        self.log = []
        super().__init__(Session(agent(graph(*nodes, **fields)), "run", variables or {}, MONDAY_NOON_UTC))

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

    def obey(self, command):
        facts = super().obey(command)
        self._marks.clear()
        return facts


class SlowVoicePhone(Phone):
    """Personal phrases are not answered until the test does it."""

    def obey(self, command):
        if isinstance(command, v.Say) and command.phrase.personal:
            self.log.append((round(self.now, 3), command))
            self.asked = command.id
            return []
        return super().obey(command)
