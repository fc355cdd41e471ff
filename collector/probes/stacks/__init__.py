"""From the stack ids in switch events to rows with frames and a wait reason."""
