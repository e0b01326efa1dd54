"""`dialgraph dial`."""

import json
import sys
import time
from typing import Any

import httpx2

from worker import UserError
from worker.cli.timeline import printable, show_ending

POLL_SECONDS = 0.5


def run(url: str, api_token: str, request: dict[str, Any], waits: bool, as_json: bool) -> None:
    if not api_token:
        raise UserError("Set DIALGRAPH_API_TOKEN, or give --data-dir as it was given to serve.")
    with httpx2.Client(headers={"Authorization": f"Bearer {api_token}"}, timeout=30, trust_env=False) as api:
        try:
            answer = _json(api.post(f"{url}/call", json=request))
        except httpx2.TimeoutException as error:
            retry = f"To try again without ringing twice, add --idempotency-key {request['idempotency_key']}"
            raise UserError(f"The worker did not answer, and may have placed the call. {retry}") from error
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            raise UserError(f"Cannot reach {url}: {error}. Is `dialgraph serve` running there?") from error
        sys.stderr.writelines(f"{printable(warning)}\n" for warning in answer["warnings"])
        if not as_json:
            print(
                f"run_id {answer['run_id']}" + (", which was dialled before" * answer["repeated"]), flush=True
            )
        while waits and not answer.get("end_reason"):
            time.sleep(POLL_SECONDS)
            try:
                answer = _json(api.get(f"{url}/v1/call/{answer['run_id']}"))
            except httpx2.HTTPError as error:
                raise UserError(
                    f"The call was placed, but the worker has stopped answering: {error}."
                ) from error
    if as_json:
        print(json.dumps(answer, indent=2))
    elif waits:
        show_ending(answer)


def _json(response: httpx2.Response) -> dict[str, Any]:
    try:
        body = dict(response.json())
    except (ValueError, TypeError) as error:
        raise UserError(
            f"HTTP {response.status_code} from {response.url.host}, which is not a worker's answer."
        ) from error
    if not response.is_success:
        detail = body.get("detail")
        raise UserError(
            printable(
                f"{detail['message']} (run_id {detail['run_id']})"
                if isinstance(detail, dict)
                else str(detail)
            )
        )
    return body
