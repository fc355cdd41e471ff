"""Open requests on sockets."""
