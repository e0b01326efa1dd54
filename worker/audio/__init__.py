"""Codecs, audio files, voice detection and the clip cache."""

RATE = 8000
