"""A language model loaded by TransformerLens, and the checks that it is built as the formulas assume."""

from typing import Any

import torch

from actdb.errors import UserError
from actdb.ingest.bigrams.checkpoint import unsuitable
from actdb.ingest.bigrams.layer_zero import LayerZero
from actdb.ingest.bigrams.transformer import ACTIVATIONS, Transformer
from actdb.ingest.models.language import Checkpoint
from actdb.ingest.models.language_loading import boot_bridge
from actdb.ingest.models.tokens import token_bytes

CONTEXT_LIMIT = 200  # Tokens. Under the shortest sliding window of any model that passes the checks.


class LanguageModel:
    def __init__(self, checkpoint: Checkpoint) -> None:
        self.name, self.weights_sha256 = checkpoint.name, checkpoint.weights_sha256
        self.bridge = boot(checkpoint)
        self.tokenizer = self.bridge.tokenizer
        if reason := flaw(self.bridge):
            raise unsuitable(self.name, reason)
        try:
            self.vocabulary = token_bytes(self.tokenizer)
        except KeyError:
            raise UserError(f"{self.name} has no byte-level tokenizer. Use a model whose tokens are bytes.") from None
        if not 1 < len(self.vocabulary) <= len(self.bridge.W_E) or self.tokenizer.bos_token is None:
            raise UserError(f"{self.name} lacks its tokenizer. Save the model's own tokenizer in the same folder.")
        self.transformer = Transformer(self.bridge, torch.device("cpu"))
        self.layer_zero = LayerZero(self.transformer, len(self.vocabulary))
        self.check_forward_pass()

    def encode(self, text: str) -> list[int]:
        return self.tokenizer.encode(text, add_special_tokens=False)

    def context_ids(self, text: str) -> list[int]:
        ids = self.encode(self.context_text(text))
        if len(ids) > (limit := min(CONTEXT_LIMIT, self.bridge.cfg.n_ctx - 2)):
            raise UserError(f"The context has {len(ids):,} tokens, and the limit is {limit}. Shorten it.")
        return ids

    def context_text(self, text: str) -> str:
        """The start-of-text token, then the text."""
        return self.tokenizer.bos_token + text.removeprefix(self.tokenizer.bos_token)

    def check_forward_pass(self) -> None:
        """Whatever a configuration hides, such as scaled embeddings, shows as a difference from the real model."""
        ids = self.context_ids("") + self.encode(" New York")[:2]
        expected = self.bridge(torch.tensor([ids]))[0, -1].log_softmax(0)
        if not expected.isfinite().all():
            raise UserError(f"{self.name} gives NaN or infinity. Its weights are damaged: fetch or save them again.")
        if not torch.allclose(self.transformer.after(ids), expected, atol=2e-3):
            raise unsuitable(self.name, "its forward pass differs from that of a plain pre-LayerNorm transformer")


def boot(checkpoint: Checkpoint) -> Any:
    bridge = boot_bridge(checkpoint)
    if bridge.original_model.config.model_type == "gpt_neo":
        bridge.cfg.use_attn_scale = False  # It never scales its scores, and TransformerLens does not record that.
    return bridge


def flaw(bridge: Any) -> str | None:
    config = bridge.cfg
    if config.positional_embedding_type != "standard" or not hasattr(bridge, "pos_embed"):
        return "it has no learned position embeddings"
    if config.normalization_type != "LN":
        return "it does not use LayerNorm"
    if config.parallel_attn_mlp:
        return "its MLP runs beside attention, so no layer-0 neuron reads a head"
    if config.attn_only or config.gated_mlp or config.act_fn not in ACTIVATIONS:
        return "it has no plain MLP of GELU or ReLU neurons"
    if not hasattr(bridge, "ln_final") or not getattr(config, "do_layer_norm_before", True):
        return "it normalises after each sublayer, not before"
    return None
