from tests.cli.conftest import cli, no_settings  # noqa: F401
