"""Labels, from whatever file or folder holds them to the index. No model is needed."""

from actdb.index.connection import Connection
from actdb.ingest.labels.records import LabelOptions
from actdb.ingest.labels.sources import Labels, labels_are_current, read_labels

__all__ = ["LabelOptions", "Labels", "labels_are_current", "publish_labels", "read_labels"]


def publish_labels(connection: Connection, dataset_id: int, labels: Labels, source: str | None = None) -> str:
    """Replace this source's labels of the dataset's current images, and return what to tell the user."""
    from actdb.ingest.labels.publishing import publish  # With numpy and pyarrow, which finding nothing to do can skip.

    return publish(connection, dataset_id, labels, source)
