"""The scheduler probe, and the rows of the scheduler and interrupt tables."""
