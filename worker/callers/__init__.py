"""Synthetic callers, over real sockets."""
