"""Load tests: many synthetic callers, and a report of what they met."""
