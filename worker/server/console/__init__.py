"""The web console: its page, and the part of the API that it uses."""
