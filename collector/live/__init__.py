"""What only a live host has: the line to the keeper, the rings, the census, and facts from /proc."""
