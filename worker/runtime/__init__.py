"""Drives a session in real time."""
