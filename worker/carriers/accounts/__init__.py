"""Each carrier's HTTP side, with no I/O: its webhooks, and the requests that control its calls."""

from collections.abc import Mapping

from worker.carriers.accounts import asterisk, exotel, plivo, telnyx, twilio, vonage
from worker.carriers.accounts.account import Account


def accounts(variables: Mapping[str, str], stream_token: str) -> dict[str, Account]:
    kinds = twilio.Twilio, plivo.Plivo, telnyx.Telnyx, exotel.Exotel, vonage.Vonage, asterisk.Asterisk
    return {kind.name: kind(variables, stream_token) for kind in kinds}
