"""The dialgraph command."""
