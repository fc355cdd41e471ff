"""The timeline as columns, and what can be derived from it without the store."""
