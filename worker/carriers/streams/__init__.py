"""One pure codec for each carrier's WebSocket."""

from worker.carriers.streams import asterisk, exotel, plivo, telnyx, twilio, vonage
from worker.carriers.wire import Codec

CODECS: dict[str, type[Codec]] = {
    "twilio": twilio.Twilio,
    "plivo": plivo.Plivo,
    "telnyx": telnyx.Telnyx,
    "exotel": exotel.Exotel,
    "vonage": vonage.Vonage,
    "asterisk": asterisk.Asterisk,
}
