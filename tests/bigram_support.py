"""Tiny language models with random weights, saved as the real ones are."""

import itertools
import string
from functools import cache

from actdb.index.connection import records
from actdb.index.reading import reading
from actdb.ingest.bigrams.runs import ingest_bigrams
from actdb.ingest.bigrams.settings import BigramSettings

WORDS = [
    space + "".join(word) for space in ("Ġ", "") for word in itertools.product(string.ascii_letters[:33], repeat=2)
]
END = "<|endoftext|>"
SIZE = {"hidden_size": 32, "num_attention_heads": 4, "num_hidden_layers": 2, "max_position_embeddings": 64}
CIRCUIT = {"head": 2, "self_head": 1, "neurons": [5, 9], "position": 20, "margin": 3.0}


@cache
def tokenizer():
    """Every byte, and each two-letter word of a to z and A to G, with and without a space: three blocks of tokens."""
    from tokenizers.pre_tokenizers import ByteLevel
    from transformers import GPT2Tokenizer

    spaced_letters = ["Ġ" + letter for letter in string.ascii_letters[:33]]
    tokens = [*sorted(ByteLevel.alphabet()), *spaced_letters, *WORDS, END]
    merges = [(token[:-1], token[-1]) for token in spaced_letters + WORDS]
    return GPT2Tokenizer(vocab={token: number for number, token in enumerate(tokens)}, merges=merges)


def save_model(folder, kind="gpt2", seed=0, spare_embeddings=0, **config):
    """The norms and biases are random too, or a fault in folding them would not show."""
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM

    end = tokenizer().convert_tokens_to_ids(END)
    vocabulary = {"vocab_size": len(tokenizer()) + spare_embeddings, "bos_token_id": end, "eos_token_id": end}
    torch.manual_seed(seed)
    model = AutoModelForCausalLM.from_config(AutoConfig.for_model(kind, **SIZE, **vocabulary, **config))
    for parameter in model.parameters():
        parameter.data += torch.randn_like(parameter) * 0.2
    model.save_pretrained(folder)
    tokenizer().save_pretrained(folder)
    return folder


def ingest(model, db, *, run=None, confirm=True, **settings):
    return ingest_bigrams(BigramSettings(str(model), **CIRCUIT | settings), run=run, confirm=confirm, db=db)


def rows(db, sql, *values):
    with reading(db) as connection:
        return records(connection, sql, values)


def value(db, sql, *values):
    [row] = rows(db, sql, *values)
    [only] = row.values()
    return only
