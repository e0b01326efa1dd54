"""Chooses an intent edge, and captures its parameters, with no language model."""
