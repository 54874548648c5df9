"""A model's weights in the store. They serve every scan of that model."""

from typing import Any

from actdb.index.connection import STORE, Connection, scalar


def stored_connections(connection: Connection, model_fingerprint: str) -> int:
    count: int = scalar(
        connection,
        f"SELECT coalesce(sum(channels * source_channels), 0) FROM {STORE}.convolutions WHERE model_fingerprint = ?",
        [model_fingerprint],
    )
    return count


def drop_unused_weights(connection: Connection) -> None:
    """Delete the weights of models that no scan is left of. To be called after dropping scans."""
    connection.execute(
        f"""DELETE FROM {STORE}.convolutions
        WHERE model_fingerprint NOT IN (SELECT model_fingerprint FROM {STORE}.scans);
        DELETE FROM {STORE}.weights WHERE convolution_id NOT IN (SELECT convolution_id FROM {STORE}.convolutions)"""
    )


def weight_problems(connection: Connection) -> list[str]:
    """For `actdb verify`: convolutions that lack rows or have too many."""
    broken: list[tuple[Any, ...]] = connection.execute(
        f"""SELECT c.module, c.channels * c.source_channels AS wanted, coalesce(w.held, 0)
        FROM {STORE}.convolutions c
        LEFT JOIN (SELECT convolution_id, count(*) AS held FROM {STORE}.weights GROUP BY ALL) w USING (convolution_id)
        WHERE w.held IS DISTINCT FROM wanted ORDER BY c.convolution_id"""
    ).fetchall()
    return [f"The convolution {module} has {held:,} weights, not {wanted:,}." for module, wanted, held in broken]
