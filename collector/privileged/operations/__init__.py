"""All that the collector may ask of the keeper.

`module.name` runs `OPERATIONS[name](keeper, *arguments)` from that module here. Arguments are JSON and
untrusted. The result is JSON, bytes, or a map or socket, whose descriptor is handed over.
"""
