"""Commands, reports and renderers."""
