"""Each call holds a socket, and many systems allow a process only 1,024 or 256 by default."""

import resource
from contextlib import suppress

SPARE = 100


def raise_open_file_limit() -> int:
    """Returns how many sockets there is now room for."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    for wanted in (1_000_000, 65_536, 10_240):  # macOS reports no ceiling, and has one.
        with suppress(ValueError, OSError):
            soft = max(soft, wanted if hard == resource.RLIM_INFINITY else min(wanted, hard))
            resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
            break
        soft = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return max(1, soft - SPARE)
