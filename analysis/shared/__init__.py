"""What reports share: the selection, its range and threads, and the warnings about loss."""
