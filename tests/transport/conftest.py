from tests.aggregator.conftest import broker, sink_for, store  # noqa: F401
