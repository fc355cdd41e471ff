"""What every thread and CPU did over time, read from detail as columns. `model` describes the result."""
