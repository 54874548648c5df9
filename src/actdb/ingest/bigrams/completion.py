"""Completing a pair of tokens to the end of its name: ' Clint East' to ' Clint Eastwood'."""

import re

import torch
from torch import Tensor

from actdb.ingest.bigrams.transformer import Transformer

MOST_TOKENS = 6  # Added to a pair.
LINK = re.compile(rb" (of|de|del|da|di|la|van|von|der|bin|al|&)|-")
ABBREVIATION = re.compile(rb" ([A-Z]|St|Dr|Mr|Mrs|Ms|Prof|Rev|Gov|Sen|Rep|Gen|Col|Capt|Lt|Sgt)")
STOP = re.compile(rb"[.']")


class Completer:
    """Follows the likeliest token that could go on with a name, and stops where the whole is likeliest to end.

    A name goes on with the rest of a word, a capitalised word, a link such as ' of', or the stop after an initial.
    """

    def __init__(self, transformer: Transformer, context: list[int], vocabulary: list[bytes]) -> None:
        self.transformer, self.context = transformer, transformer.read(context)
        self.most = min(MOST_TOKENS, len(transformer.positions) - len(context) - 2)
        spare = [b""] * (len(transformer.unembed.bias) - len(vocabulary))

        def tokens_that(test: re.Pattern[bytes] | None) -> Tensor:
            is_so = test.fullmatch if test else is_part_of_name
            return torch.tensor([bool(is_so(raw)) for raw in vocabulary + spare], device=transformer.device)

        self.is_link, self.is_abbreviation, self.is_stop = map(tokens_that, (LINK, ABBREVIATION, STOP))
        self.goes_on = (tokens_that(None) | self.is_link).float()
        self.stops = self.is_stop.nonzero()[:, 0]

    def complete(self, first: Tensor, second: Tensor, floor: float) -> dict[str, Tensor]:
        """`rest` is each pair's further tokens, padded with -1, and `ending` the log-probability of those and an end.

        A name is not followed once it is less likely than `floor`.
        """
        device = self.transformer.device
        firsts, rows = first.to(device).unique(return_inverse=True)
        _, memories = self.transformer.step(firsts, self.context)
        tokens, live = second.to(device), torch.arange(len(first), device=device)
        path = torch.full((len(first), MOST_TOKENS), -1, device=device)
        rest, so_far, ending = path.clone(), torch.zeros(len(live), device=device), live * 0 - torch.inf
        for added in range(self.most + 1):
            earlier = [(keys[rows], values[rows]) for keys, values in memories]
            final, memories = self.transformer.step(tokens, self.context, earlier)
            going_on, likeliest, following = self.next_tokens(final, tokens)
            ends = (so_far + (-going_on).clamp(min=1e-9 - 1).log1p()).masked_fill(
                self.is_link[tokens] | self.is_stop[tokens], -torch.inf
            )
            better = live[ends > ending[live]]
            ending[live], rest[better] = ending[live].maximum(ends), path[better]
            so_far = so_far + likeliest.log()
            rows = (so_far > ending[live].clamp(min=floor)).nonzero()[:, 0]
            if not len(rows) or added == self.most:
                break
            tokens, live, so_far = following[rows], live[rows], so_far[rows]
            path[live, added] = tokens
        return {"rest": rest.cpu(), "ending": ending.cpu()}

    def next_tokens(self, final: Tensor, tokens: Tensor) -> list[Tensor]:
        """The probability that each name goes on, that of its likeliest way to, and that way's token."""
        pieces = []
        for rows, logprobs in self.transformer.logprobs(final):
            stops = logprobs[:, self.stops].exp() * self.is_abbreviation[tokens[rows], None]
            chances = logprobs.exp_().mul_(self.goes_on)
            chances[:, self.stops] = stops
            pieces.append((chances.sum(1), *chances.max(1)))
        return [torch.cat(column) for column in zip(*pieces, strict=True)]


def is_part_of_name(raw: bytes) -> bool:
    """A piece of a word, or a word that is not in small letters. A piece of a character counts as a letter."""
    text = raw.decode(errors="replace")
    if text.startswith(" "):
        return text[1:2].isupper() or text[1:2] == "\ufffd"
    return text[:1].isalpha() or (text[:1] == "\ufffd" and not raw.startswith(b"\xe2"))  # Those are dashes and quotes.
