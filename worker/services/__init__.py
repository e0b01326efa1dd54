"""Voices, and the models that they need."""
