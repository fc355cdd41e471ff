"""`sudo .venv/bin/python -m benchmarks` runs them all. docs/performance.md has the figures."""
