"""Sinks that get a collector's batches off the host: files, or a spool and NATS."""
