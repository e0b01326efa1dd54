"""Carriers that sign nothing, and so send the stream token."""

from urllib.parse import urlsplit

from worker.carriers.accounts.account import Account, ForgedError, Hook
from worker.credentials import credential, same


class Unsigned(Account):
    def verify(self, hook: Hook, now: float) -> str:
        given = dict(hook.query).get("token"), credential(hook.headers.get("authorization", ""))
        if not any(same(token, self._stream_token) for token in given):
            raise ForgedError("it lacks the stream token, as ?token= or as the password in its URL")
        return f"{urlsplit(hook.url).path} {hook.fields.get(self.call_id_field)}"
