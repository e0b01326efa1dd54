"""Calls in virtual time that leave a recording."""

import json
from collections import deque

from tests.phone import Phone, Talk
from worker.records.recorder import Recorder
from worker.records.recording import Recording, decode_header
from worker.records.redaction import Redactor


class Recorded:
    recorder = None

    def feed(self, fact):
        if not self.recorder:
            self.redactor = Redactor(self.session.agent)
            self.recorder = Recorder(self.session, self.redactor)
        facts = deque([fact])
        while facts:
            for command in self.recorder.handle(facts.popleft(), self.now):
                facts.extend(self.obey(command))

    @property
    def recording(self):
        header, *entries = bytes(self.recorder.lines).splitlines()
        result = json.loads(json.dumps(self.result)) if self.session.ended else None
        recording = Recording(decode_header(header), self.redactor.graph, result=result)
        recording.add_entries(entries)
        return recording

    @property
    def stored(self):
        return self.recorder.lines.decode() + self.redactor.graph + json.dumps(self.result)


class RecordedPhone(Recorded, Phone):
    pass


class RecordedTalk(Recorded, Talk):
    pass
