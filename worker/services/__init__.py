"""Recognisers, voices, language models and routers, hosted or embedded."""


class ServiceError(Exception):
    """A service let a call down. The message is safe to log: it quotes no key and no caller."""


def cause_of(error: Exception) -> str:
    """A surprise from one service fails one job. Its text may quote a caller, so only its kind is told."""
    if isinstance(error, TimeoutError):
        return "it was late"
    return str(error) if isinstance(error, ServiceError) else type(error).__name__
