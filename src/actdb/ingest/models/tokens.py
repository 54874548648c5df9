"""A tokenizer's vocabulary as bytes, and as text in which no two tokens look alike."""

from typing import Any

SPACE_MARK = "␣"
ESCAPES = {"\\": "\\\\", "\n": "\\n", "\r": "\\r", "\t": "\\t"}


def token_bytes(tokenizer: Any) -> list[bytes]:
    """Raises KeyError unless the tokenizer is byte-level, as GPT-2's is."""
    from transformers.convert_slow_tokenizer import bytes_to_unicode

    byte_of = {letter: byte for byte, letter in bytes_to_unicode().items()}
    added = tokenizer.added_tokens_decoder
    return [
        token.encode() if token_id in added else bytes(byte_of[letter] for letter in token)
        for token_id, token in enumerate(tokenizer.convert_ids_to_tokens(range(len(tokenizer))))
    ]


def token_text(raw: bytes) -> str:
    r"""The token itself where it is printable; otherwise \n, \t, \r, \\ and \xNN for each other byte."""
    return "".join(map(escaped, raw.decode(errors="surrogateescape")))


def escaped(letter: str) -> str:
    if letter in ESCAPES:
        return ESCAPES[letter]
    if letter.isprintable() and letter != SPACE_MARK:
        return letter
    return "".join(f"\\x{byte:02x}" for byte in letter.encode(errors="surrogateescape"))
