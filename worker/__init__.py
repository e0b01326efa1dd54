"""Dialgraph answers phone calls with graph agents."""


class UserError(Exception):
    """Bad input or set-up, as opposed to a bug. The message names the cause, and the fix if there is one."""
