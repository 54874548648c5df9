"""Cutting documents into passages that a model reads one at a time. Together they hold every character, once."""

import copy
from collections.abc import Iterator
from itertools import accumulate
from typing import Any, NamedTuple

from actdb.errors import UserError

WINDOW = 50_000  # Characters tokenised at once, however long the document.


class Tokens(NamedTuple):
    """Each token's id, and the characters that it covers."""

    ids: list[int]
    starts: list[int]
    ends: list[int]


class Cutter:
    """`most` is the most tokens in a passage. A passage's tokens are those that its text gives by itself."""

    def __init__(self, tokenizer: Any, most: int) -> None:
        if not hasattr(tokenizer, "backend_tokenizer"):
            raise UserError("This model's tokenizer cannot say which characters make each token. Choose another model.")
        self.most, self.backend = most, copy.deepcopy(tokenizer.backend_tokenizer)
        self.backend.no_truncation()
        self.backend.no_padding()
        self.backend.post_processor = None  # Some leave a token's space out of its characters.
        self.backend.encode_special_tokens = True  # A document that spells out a special token has only spelt it.

    def tokens(self, text: str) -> Tokens:
        """A character that the tokenizer drops goes to the token after it, or else to the last."""
        encoding = self.backend.encode(text, add_special_tokens=False)
        offsets = encoding.offsets
        if not offsets:
            return Tokens([], [], [])
        ends = [*accumulate((max(end, 1) for _, end in offsets[:-1]), max), len(text)]
        starts = [
            min(start, before, end - 1) for (start, _), before, end in zip(offsets, [0, *ends], ends, strict=False)
        ]
        return Tokens(encoding.ids, starts, ends)

    def passages(self, text: str) -> Iterator[tuple[int, int, Tokens]]:
        """Each passage's first character, the one after its last, and its tokens."""
        start, size = 0, max(WINDOW, 16 * self.most)
        while start < len(text):
            window = text[start : start + size]
            cuts = self.cuts(window, self.tokens(window))
            if start + size >= len(text) or not cuts:
                cuts.append(len(window))
            for first, stop in zip([0, *cuts], cuts, strict=False):
                yield from self.fitted(text, start + first, start + stop)
            start += cuts[-1]

    def cuts(self, text: str, tokens: Tokens) -> list[int]:
        """Before the space that starts a word, if there is one near the limit, and never inside a character."""
        cuts, first = [], 0
        while first + self.most < len(tokens.ids):
            latest = range(first + self.most, first, -1)
            whole = [n for n in latest if tokens.starts[n] >= tokens.ends[n - 1]]
            spaced = (
                n
                for n in whole[: self.most // 4]
                if text[tokens.starts[n]].isspace() and not text[tokens.starts[n] - 1].isspace()
            )
            if not whole:
                raise UserError(f"One character here takes more than {self.most} tokens. Pass a longer --context.")
            first = next(spaced, whole[0])
            cuts.append(tokens.starts[first])
        return cuts

    def fitted(self, text: str, start: int, stop: int) -> Iterator[tuple[int, int, Tokens]]:
        """By itself, a stretch may take more tokens than it did among its neighbours."""
        tokens = self.tokens(text[start:stop])
        if len(tokens.ids) <= self.most:
            yield start, stop, tokens
            return
        middle = start + self.cuts(text[start:stop], tokens)[0]
        yield from self.fitted(text, start, middle)
        yield from self.fitted(text, middle, stop)
