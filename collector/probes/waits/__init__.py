"""What long sleeps wait on, and the records of stalls that are made from that."""
