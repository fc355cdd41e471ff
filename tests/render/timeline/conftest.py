from tests.analysis.timeline.conftest import store  # noqa: F401
