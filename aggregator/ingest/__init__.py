"""From the broker's streams into the store."""

from stallscope.aggregator.ingest.service import Ingest
from stallscope.aggregator.ingest.streams import StreamOptions

__all__ = ["Ingest", "StreamOptions"]
