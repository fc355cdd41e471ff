"""NATS: connections, subjects, streams, credentials and capture requests."""
