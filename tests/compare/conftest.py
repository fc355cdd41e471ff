from tests.cli.conftest import cli, no_settings

__all__ = ["cli", "no_settings"]
