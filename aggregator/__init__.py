"""Owns the store: consumes, inserts, migrates and answers queries."""
