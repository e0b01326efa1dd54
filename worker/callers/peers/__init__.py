"""The carriers' own sides of their streams, as strict as they are. They share nothing with our codecs."""

from urllib.parse import urlsplit

from worker import UserError
from worker.callers.peers import asterisk, exotel, plivo, telnyx, twilio, vonage
from worker.callers.peers.peer import Peer

__all__ = ["PEERS", "Peer", "peer_for"]

PEERS: dict[str, type[Peer]] = {
    kind.__name__.lower(): kind
    for kind in (twilio.Twilio, plivo.Plivo, telnyx.Telnyx, exotel.Exotel, vonage.Vonage, asterisk.Asterisk)
}


def peer_for(url: str) -> type[Peer]:
    """By /stream/CARRIER/ in its path. Another server's URL is taken to be for Twilio."""
    _, is_ours, rest = urlsplit(url).path.rpartition("/stream/")
    name, has_agent, _ = rest.partition("/")
    if is_ours and has_agent and name not in PEERS:
        raise UserError(f"There is no carrier {name!r}. Use {', '.join(PEERS)}.")
    return PEERS.get(name, twilio.Twilio)
