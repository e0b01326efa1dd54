"""What each carrier does over HTTP. Requests are signed, or their signatures checked, by its own SDK."""

import hashlib
import json
import time
import uuid
from base64 import b64encode
from urllib.parse import parse_qsl, urlencode, urlsplit
from xml.etree.ElementTree import fromstring

import jwt
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ed25519, rsa
from plivo.utils import signature_v3
from telnyx.lib.webhook_verification import verify_webhook_signature
from twilio.request_validator import RequestValidator
from vonage_jwt import verify_signature
from vonage_voice.models import Connect

from worker.standins.behaviour import KEY

PUBLIC = "https://x.example"
CALLER, CALLED = "+15550100123", "+15550199123"
FORM = {"Content-Type": "application/x-www-form-urlencoded"}
VONAGE_SECRET = "s" * 40
TELNYX_KEY, VONAGE_KEY = ed25519.Ed25519PrivateKey.generate(), rsa.generate_private_key(65537, 2048)
VARIABLES = {
    "TELNYX_PUBLIC_KEY": b64encode(TELNYX_KEY.public_key().public_bytes_raw()).decode(),
    "VONAGE_SIGNATURE_SECRET": VONAGE_SECRET,
    "VONAGE_APPLICATION_ID": "application",
    "VONAGE_PRIVATE_KEY": VONAGE_KEY.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    ).decode(),
}


def about(carrier, call_id):
    """The fields of an incoming call."""
    if carrier == "vonage":
        return {"uuid": call_id, "from": CALLER[1:], "to": CALLED[1:], "conversation_uuid": "c"}
    if carrier == "plivo":
        return {"CallUUID": call_id, "From": CALLER[1:], "To": CALLED[1:], "Direction": "inbound"}
    return {"CallSid": call_id, "From": CALLER, "To": CALLED, "FromCity": "São Paulo", "Blank": ""}


def signed(carrier, url, fields, age=0):
    """As keyword arguments for an HTTP client."""
    body, at = urlencode(fields), int(time.time() - age)
    request = {"method": "POST", "url": url.removeprefix(PUBLIC), "content": body}
    if carrier == "twilio":
        headers = {"X-Twilio-Signature": RequestValidator(KEY).compute_signature(url, fields)}
    elif carrier == "plivo":
        text, nonce = signature_v3.construct_post_url(url, fields).decode(), uuid.uuid4().hex
        signature = signature_v3.get_signature_v3(KEY.encode(), text, nonce).decode()
        assert signature_v3.validate_v3_signature("POST", url, nonce, KEY, signature, dict(fields))
        headers = {"X-Plivo-Signature-V3": f"other,{signature}", "X-Plivo-Signature-V3-Nonce": nonce}
    elif carrier == "telnyx":
        signature = b64encode(TELNYX_KEY.sign(f"{at}|{body}".encode())).decode()
        headers = {"Telnyx-Signature-Ed25519": signature, "Telnyx-Timestamp": str(at)}
        if not age:
            verify_webhook_signature(body, headers, VARIABLES["TELNYX_PUBLIC_KEY"])
    elif carrier == "vonage":
        body = json.dumps(fields, separators=(",", ":"))
        claims = {
            "iat": at,
            "jti": uuid.uuid4().hex,
            "payload_hash": hashlib.sha256(body.encode()).hexdigest(),
        }
        token = jwt.encode(claims, jwt.Key.load(VONAGE_SECRET, "HS256"), "HS256")
        assert verify_signature(token, VONAGE_SECRET)
        return request | {"content": body, "headers": {"Authorization": f"Bearer {token}"}}
    else:
        basic = {"Authorization": f"Basic {b64encode(b'x:stream-secret').decode()}"}
        return {"method": "GET", "url": request["url"] + "?&"["?" in url] + body, "headers": basic}
    return request | {"headers": FORM | headers}


def stream_of(carrier, response, local_url):
    """The URL that the answer sends the carrier to, and the parameters that it is to pass."""
    assert response.status_code == 200, response.text
    parameters = {"from_number": CALLER, "to_number": CALLED} if carrier == "exotel" else {}
    if carrier == "exotel":
        url = response.json()["url"]
    elif carrier == "vonage":
        (action,) = response.json()
        (endpoint,) = action["endpoint"]
        read = Connect(
            endpoint=[endpoint | {"contentType": endpoint["content-type"]}], from_=action["from"]
        ).endpoint[0]
        assert read.model_dump(by_alias=True, exclude_none=True) == endpoint
        url, parameters = read.uri, read.headers
    else:
        stream = next(fromstring(response.text).iter("Stream"))
        url, parameters = stream.get("url") or stream.text, {p.get("name"): p.get("value") for p in stream}
    assert url.startswith("wss://x.example/") and "stream-secret" not in response.text
    assert carrier != "twilio" or not parse_qsl(urlsplit(url).query)
    return url.replace("wss://x.example", local_url.replace("http", "ws")), parameters
