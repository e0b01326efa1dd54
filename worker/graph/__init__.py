"""The graph format: schema, loading, validation, expressions and messages."""
