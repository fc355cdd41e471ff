"""`incidents --watch` with a receiver: tells of each incident as it opens and as it ends."""
