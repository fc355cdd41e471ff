"""Renderers: they write a report's plain data to a stream."""
