"""One module for each command, found by listing this folder.

`import_.py` is `import` and `nats_config.py` is `nats-config`; a name that starts with `_` is no command.
A module defines `command`: a typer function, or a typer app for a group. The first line of that
function's docstring (or else of the module's) is its line in `stallscope --help`.
"""
