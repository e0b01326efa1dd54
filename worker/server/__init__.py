"""Streams, webhooks and the API, on one port."""
