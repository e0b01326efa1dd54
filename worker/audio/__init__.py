"""Codecs, audio files, voice detection and the clip cache."""
