from tests.analysis.stacks.conftest import store  # noqa: F401
