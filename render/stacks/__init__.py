"""The `stacks` report as text, as folded stacks and as a flame graph."""
