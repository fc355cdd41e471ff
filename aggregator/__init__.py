"""From the broker's streams into the store."""
