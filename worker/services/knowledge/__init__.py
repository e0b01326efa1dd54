"""Documents that a language model answers from."""
