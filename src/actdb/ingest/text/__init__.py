"""Text as input: reading a corpus, cutting it into passages, and running a language model on them."""
