"""One pure wire codec for each carrier."""
