"""The analyses behind the scheduler and interrupt tables."""
