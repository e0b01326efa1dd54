"""Loopback stand-ins for the hosted services, which speak their protocols and cost nothing."""
