"""Replies and routing by a language model."""
