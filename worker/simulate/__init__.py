"""Drives a session in virtual time."""
