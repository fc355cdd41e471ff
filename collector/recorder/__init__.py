"""The flight recorder: keeps the latest detail in memory, and ships it on request or when a trigger fires."""
