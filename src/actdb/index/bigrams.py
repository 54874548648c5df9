"""Dropping, checking and describing the bigram runs and phrase lists of an index."""

import json
from typing import Any

from actdb.errors import UserError, nearest
from actdb.index.connection import STORE, Connection, records
from actdb.messages import counted

# In order: each table, its column, and the tables of which one must still use that value.
SHARED = [
    *((table, "circuit_id", ["runs"]) for table in ("circuits", "token_factors", "neuron_factors")),
    *((table, "model_id", ["runs"]) for table in ("token_embeddings", "neuron_weights")),
    *((table, "model_id", ["runs", "phrase_lists"]) for table in ("language_models", "tokens", "head_kernels")),
]
OF_WHOLE_MODEL = ("expected_pairs", "token_priors", "familiar_pairs", "name_endings", "name_neurons")
OWNED = [
    *((table, "run_id", ["runs"]) for table in ("candidates", *OF_WHOLE_MODEL)),
    *((table, "list_id", ["phrase_lists"]) for table in ("phrases", "phrase_activations")),
]

# Each is true of a sound run `r`, whose model is `m`.
RUN_CHECKS = {
    "its circuit is missing": f"r.circuit_id IN (SELECT circuit_id FROM {STORE}.circuits)",
    **{
        f"{table} does not have one row for each of the model's {size}": f"""(
            SELECT count(*) = m.{size} AND count(DISTINCT {item}) = m.{size}
            FROM {STORE}.{table} t WHERE t.{key} = r.{key})"""
        for table, key, item, size in [
            ("tokens", "model_id", "token_id", "tokens"),
            ("token_embeddings", "model_id", "token_id", "tokens"),
            ("token_factors", "circuit_id", "token_id", "tokens"),
            ("neuron_weights", "model_id", "neuron", "neurons"),
            ("neuron_factors", "circuit_id", "neuron", "neurons"),
        ]
    },
    "it does not have one row for each candidate and neuron": f"""(
        SELECT count(*) = r.candidates * len(r.neurons) AND count(DISTINCT (first_id, second_id)) = r.candidates
        FROM {STORE}.candidates c WHERE c.run_id = r.run_id)""",
    "it does not have one row for each expected pair": f"""(
        SELECT count(*) = coalesce(r.expected_pairs, 0) AND count(DISTINCT (first_id, second_id)) = count(*)
            AND count(*) FILTER (logprob > {STORE}.confirming_logprob() AND first_id < r.vocab) = count(*)
        FROM {STORE}.expected_pairs e WHERE e.run_id = r.run_id)""",
    "token_priors does not have one row for each of the model's tokens": f"""r.expected_pairs IS NULL OR (
        SELECT count(*) = m.tokens FROM {STORE}.token_priors t WHERE t.run_id = r.run_id)""",
    "a stored pair breaks the run's own settings": f"""NOT EXISTS (
        FROM {STORE}.candidates c WHERE c.run_id = r.run_id AND NOT (
            c.margin >= r.margin::FLOAT AND c.self_margin >= 0 AND c.first_id <> c.second_id
            AND greatest(c.first_id, c.second_id) < r.vocab AND list_contains(r.neurons, c.neuron)
            AND (c.logprob IS NOT NULL) = r.is_confirmed AND (c.activation IS NOT NULL) = r.is_confirmed
            AND isfinite(c.margin + c.head_term + c.direct_term + coalesce(c.activation + c.logprob, 0))
        ))""",
}
# Each is true of a sound phrase list `r`.
PHRASE_CHECKS = {
    "it does not have one row for each phrase and neuron": f"""
        (SELECT count(*) FROM {STORE}.phrase_activations a WHERE a.list_id = r.list_id)
        = (SELECT count(*) FROM {STORE}.phrases p WHERE p.list_id = r.list_id) * m.neurons""",
    "a phrase's shares do not sum to its activation": f"""NOT EXISTS (
        FROM {STORE}.phrase_activations a WHERE a.list_id = r.list_id
        AND NOT abs(a.bias + a.direct + list_sum(a.heads) - a.activation) < 1e-3 * (1 + abs(a.activation)))""",
}


def drop_run(connection: Connection, name: str) -> None:
    """Remove a run, and the factors that no other run uses."""
    named(connection, "runs", "run", name)
    delete_run(connection, name)
    connection.execute(f"DELETE FROM {STORE}.defaults WHERE kind = 'run' AND name = ?", [name])
    delete_unused(connection, SHARED)


def drop_phrase_list(connection: Connection, name: str) -> None:
    named(connection, "phrase_lists", "phrase list", name)
    delete_phrase_list(connection, name)
    delete_unused(connection, SHARED)


def delete_run(connection: Connection, name: str) -> None:
    if connection.execute(f"DELETE FROM {STORE}.runs WHERE name = ? RETURNING 1", [name]).fetchall():
        delete_unused(connection, OWNED)


def delete_phrase_list(connection: Connection, name: str) -> None:
    if connection.execute(f"DELETE FROM {STORE}.phrase_lists WHERE name = ? RETURNING 1", [name]).fetchall():
        delete_unused(connection, OWNED)


def delete_unused(connection: Connection, tables: list[tuple[str, str, list[str]]]) -> None:
    for reference in tables:
        connection.execute(f"DELETE {unused_rows(*reference)}")


def unused_rows(table: str, column: str, users: list[str]) -> str:
    unused = " AND ".join(f"{column} NOT IN (SELECT {column} FROM {STORE}.{user})" for user in users)
    return f"FROM {STORE}.{table} WHERE {unused}"


def with_model(table: str) -> str:
    """SQL for a table's rows, each with its model's name and hash."""
    models = f"{STORE}.language_models m"
    return f"SELECT t.*, m.name AS model, m.weights_sha256 FROM {STORE}.{table} t JOIN {models} USING (model_id)"


def named(connection: Connection, table: str, kind: str, name: str) -> dict[str, Any]:
    rows = records(connection, with_model(table))
    by_name = {row["name"]: row for row in rows}
    if name not in by_name:
        raise UserError(
            f"No {kind} is called {name!r}. " + (f"Nearest: {nearest(name, by_name)}." if rows else "There is none.")
        )
    return by_name[name]


def run_problems(connection: Connection) -> list[str]:
    """What is inconsistent in the runs and phrase lists. Needs no model."""
    problems = [
        f"{table} has rows that belong to nothing."
        for table, column, users in OWNED + SHARED
        if connection.execute(f"SELECT 1 {unused_rows(table, column, users)} LIMIT 1").fetchall()
    ]
    for table, kind, checks in (("runs", "Run", RUN_CHECKS), ("phrase_lists", "Phrase list", PHRASE_CHECKS)):
        for problem, is_sound in checks.items():
            unsound = connection.execute(
                f"SELECT r.name FROM {STORE}.{table} r LEFT JOIN {STORE}.language_models m USING (model_id) "
                f"WHERE ({is_sound}) IS NOT true ORDER BY r.name"
            )
            problems += [f"{kind} {name}: {problem}." for (name,) in unsound.fetchall()]
    return problems


def describe_runs(connection: Connection) -> list[tuple[str, dict[str, str]]]:
    """A heading and its facts for each run, then for each phrase list."""
    runs = records(
        connection,
        f"""
        SELECT r.*, c.head, c.self_head, c.position,
            r.name IN (SELECT name FROM {STORE}.defaults WHERE kind = 'run') AS is_default,
            (SELECT count(*) FROM {STORE}.candidates p
             WHERE p.run_id = r.run_id AND p.neuron = r.neurons[1] AND p.logprob > {STORE}.confirming_logprob()
            ) AS confirmed
        FROM ({with_model("runs")}) r JOIN {STORE}.circuits c USING (circuit_id)
        ORDER BY r.name""",
    )
    lists = records(
        connection,
        f"""
        SELECT l.*, count_if(p.is_known) AS known, count_if(NOT p.is_known) AS unknown,
            bool_or(p.is_shuffled) AS is_shuffled
        FROM ({with_model("phrase_lists")}) l JOIN {STORE}.phrases p USING (list_id)
        GROUP BY ALL ORDER BY l.name""",
    )
    return [*map(describe_run, runs), *map(describe_phrase_list, lists)]


def describe_run(run: dict[str, Any]) -> tuple[str, dict[str, str]]:
    confirmed = f"{run['confirmed']:,} confirmed after {run['context']!r}" if run["is_confirmed"] else "not confirmed"
    expected = run["expected_pairs"]
    return f"Run {run['name']}{' (default)' * run['is_default']}", {
        **model_facts(run),
        "circuit": f"head 0.{run['head']}, self head 0.{run['self_head']}, position {run['position']}",
        "neurons": ", ".join(map(str, run["neurons"])),
        "filter": f"margin above {run['margin']:g} among the first {counted(run['vocab'], 'token')}",
        "pairs": f"{counted(run['candidates'], 'candidate')}, {confirmed}",
        "whole model": "not asked about every first token"
        if expected is None
        else f"expects {counted(expected, 'pair')}",
        "runtime": run["runtime"],
        **making_facts(run),
    }


def describe_phrase_list(row: dict[str, Any]) -> tuple[str, dict[str, str]]:
    others = "shuffled" if row["is_shuffled"] else "unknown"
    phrases = f"{row['known']:,} known and {row['unknown']:,} {others}, after {row['context']!r}"
    return f"Phrase list {row['name']}", {**model_facts(row), "phrases": phrases, **making_facts(row)}


def model_facts(row: dict[str, Any]) -> dict[str, str]:
    return {"model": row["model"], "weights": f"sha256 {row['weights_sha256']}"}


def making_facts(row: dict[str, Any]) -> dict[str, str]:
    versions = ", ".join(f"{name} {version}" for name, version in json.loads(row["versions"]).items())
    return {"versions": versions, "made": f"{row['created_at']:%Y-%m-%d %H:%M} UTC"}


def sample_candidates(connection: Connection, run: str, count: int) -> list[dict[str, Any]]:
    """Random stored rows, each with `from_factors`, its terms as explain_bigram works them out."""
    return records(
        connection,
        f"""
        WITH sample AS MATERIALIZED (
            FROM {STORE}.candidates WHERE run_id = {STORE}.find_run($run).run_id ORDER BY random() LIMIT $count
        )
        SELECT s.*, e.text, [e.margin, e.self_margin, e.head_term, e.direct_term] AS from_factors
        FROM sample s JOIN {STORE}.explained('sample', {STORE}.find_run($run)) e USING (first_id, second_id, neuron)""",
        {"run": run, "count": count},
    )


def candidate_pairs(connection: Connection, run_id: int, second_ids: list[int]) -> set[tuple[int, int]]:
    """Every stored pair that ends in one of these tokens."""
    sql = f"SELECT first_id, second_id FROM {STORE}.candidates WHERE run_id = ? AND second_id IN (SELECT unnest(?))"
    return set(connection.execute(sql, [run_id, second_ids]).fetchall())


def expected_after(connection: Connection, run_id: int, first_id: int) -> dict[int, float]:
    """The log-probability of each second token that is stored as expected."""
    sql = f"SELECT second_id, logprob FROM {STORE}.expected_pairs WHERE run_id = ? AND first_id = ?"
    return dict(connection.execute(sql, [run_id, first_id]).fetchall())
