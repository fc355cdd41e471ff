"""The `compare` report as tables and as a heat map."""
