"""The passages that a scan has yet to run."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from actdb.errors import UserError
from actdb.index.publish.passages import PASSAGES
from actdb.ingest.spool import RowSpool
from actdb.ingest.text.documents import Documents
from actdb.ingest.text.passages import Cutter, Tokens
from actdb.ingest.text.plan import TextPlan

SAMPLE_TOKENS = 4096  # On which an SAE is checked.


class Pending:
    """Those of the new documents, and `held`, which the index has but which lack a layer. They wait in a file."""

    def __init__(
        self,
        scratch: Path,
        plan: TextPlan,
        tokenizer: Any,
        documents: Documents,
        held: Iterator[tuple[str, int, int, str]],
    ) -> None:
        self.spool = RowSpool(scratch / "passages", PASSAGES)
        self.rows: dict[str, int] = {}
        self.lengths: list[int] = []
        cutter = Cutter(tokenizer, plan.most_tokens)
        for sha256, start, end, text in held:
            if sha256 not in plan.leaving:
                self.add(sha256, start, end, text, cutter.tokens(text))
        for batch in documents.texts.batches() if plan.new_documents else ():
            for document in batch.to_pylist():
                for start, end, tokens in (
                    cutter.passages(document["text"]) if document["sha256"] in plan.new_documents else ()
                ):
                    if not tokens.ids:
                        raise UserError(f"The tokenizer gives no token for part of {document['name']}.")
                    self.add(document["sha256"], start, end, document["text"][start:end], tokens)

    def add(self, document: str, start: int, end: int, text: str, tokens: Tokens) -> None:
        self.rows[f"{document[:24]} {start} {end}"] = len(self.lengths)
        self.lengths.append(len(tokens.ids))
        self.spool.add((document, start, end, text, *tokens), len(text) + 100 * len(tokens.ids))

    def items(self) -> list[str]:
        """Longest first, which brings together those that can share a batch."""
        return sorted(self.rows, key=lambda item: -self.lengths[self.rows[item]])

    def load(self, items: list[str]) -> Any:
        return self.spool.take([self.rows[item] for item in items])

    def sample(self) -> list[list[int]]:
        """From all through the corpus."""
        step = max(1, sum(self.lengths) // SAMPLE_TOKENS)
        return list(self.spool.take(range(0, len(self.lengths), step))["token_ids"].to_pylist())
