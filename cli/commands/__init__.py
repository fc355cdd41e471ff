"""The commands that are not reports. `import_.py` is `import`, and `nats_config.py` is `nats-config`.

Each module defines `command`: a typer function, or a typer app for a group. Its help is its line in
`catalog`, followed by that function's docstring.
"""
