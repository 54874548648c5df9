"""Sparse autoencoders, loaded by sae-lens, with what they say they were trained on."""

import os
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from actdb.errors import UserError, nearest, require_extra
from actdb.ingest.bases.basis import UNKNOWN, Basis, tensors_sha256
from actdb.ingest.models.folders import read_config

COVERED = re.compile(r"standard|gated|jumprelu|topk|((jumprelu|topk)_)?(skip_)?transcoder")
# What decides an SAE's values besides its tensors.
SETTINGS = ("architecture", "apply_b_dec_to_input", "normalize_activations", "k", "rescale_acts_by_decoder_norm")


def load_sae(given: Any) -> Basis:
    """`given` is a SAELens or sparsify folder, a SAELens release as RELEASE:ID, or an object with an `encode`."""
    if not isinstance(given, str | os.PathLike):
        return from_sae_lens(given, "sae", None) if hasattr(getattr(given, "cfg", None), "metadata") else own_sae(given)
    require_extra("sae", "sae_lens")
    path = Path(given).expanduser()
    if not path.exists():
        return load_release(str(given))
    folder = path.resolve() if path.is_dir() else path.resolve().parent
    config = read_config(folder / "cfg.json")
    if not config:
        inside = [str(file.parent) for file in sorted(folder.glob("*/cfg.json"))]
        advice = f"Name one of the folders in it, such as {inside[0]}." if inside else "Name a folder that has one."
        raise UserError(f"{folder} has no cfg.json, as an SAE from SAELens or sparsify does. {advice}")
    require_covered(config.get("architecture", "standard"), folder.name)
    with sae_lens_errors(folder):
        from sae_lens import SAE

        converter = {"converter": sparsify_converter} if (folder / "sae.safetensors").exists() else {}
        sae = SAE.load_from_disk(folder, dtype="float32", **converter)
    return from_sae_lens(sae, folder.name, str(folder))


@contextmanager
def sae_lens_errors(what: object) -> Iterator[None]:
    try:
        # It warns of what the model must be loaded with, which is what `from_sae_lens` reads.
        with warnings.catch_warnings(action="ignore"):
            yield
    except UserError:
        raise
    except Exception as error:  # Each of its loaders fails in its own way.
        raise UserError(
            f"sae-lens cannot load {what}: {' '.join((str(error) or repr(error)).split())[:300]}"
        ) from error


def require_covered(architecture: str, name: str) -> None:
    if not COVERED.fullmatch(architecture):
        raise UserError(
            f"{name} has the architecture {architecture!r}. actdb takes standard, gated, JumpReLU and TopK SAEs, and "
            "transcoders. One from training, such as a BatchTopK, becomes one of those by save_inference_model."
        )


def load_release(given: str) -> Basis:
    from sae_lens import SAE
    from sae_lens.loading.pretrained_saes_directory import get_pretrained_saes_directory

    releases = get_pretrained_saes_directory()
    release, _, sae_id = given.partition(":")
    if release not in releases and not ("/" in release and sae_id):
        raise UserError(
            f"There is no folder {given}, and SAELens has no release {release!r}. "
            f"Nearest: {nearest(release, releases)}. Write a release as RELEASE:ID."
        )
    if release in releases and sae_id not in (ids := releases[release].saes_map):
        raise UserError(f"Say which SAE of {release}, as {release}:ID. Nearest: {nearest(sae_id, ids)}.")
    with sae_lens_errors(given):
        sae = SAE.from_pretrained(release, sae_id, dtype="float32")
    if release in releases and releases[release].norm_scaling_factor.get(sae_id) is not None:
        sae.cfg.normalize_activations = sae.cfg.normalize_activations.replace("expected_average_only_in", "none")
    return from_sae_lens(sae, release.rpartition("/")[2] + "-" + sae_id.replace("/", "-"), given)


def sparsify_converter(
    folder: Path, device: str, cfg_overrides: Any = None
) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """A sparsify folder in sae-lens's terms. Its own converter knows neither GPT-2's modules nor transcoders."""
    from safetensors.torch import load_file

    own, training = read_config(folder / "cfg.json"), read_config(folder.parent / "config.json")
    if own.get("activation", "topk") != "topk" or own.get("signed"):
        require_covered("signed topk" if own.get("signed") else own["activation"], folder.name)
    tensors = {name: tensor.float() for name, tensor in load_file(folder / "sae.safetensors").items()}
    tensors |= {"W_enc": tensors.pop("encoder.weight").T, "b_enc": tensors.pop("encoder.bias")}
    is_transcoder = bool(own.get("transcode"))
    if "W_skip" in tensors and not is_transcoder:
        require_covered("autoencoder with a skip connection", folder.name)
    # The folder is named after the module that it was trained on.
    module = folder.name if re.fullmatch(r"[\w.]*(\.\d+(\.\w+)*|embed_\w+|wte)", folder.name) else None
    metadata = {
        "model_name": training.get("model"),
        "context_size": training.get("ctx_len"),
        "sae_lens_version": "6.0.0",
    }
    metadata |= {"hook_name": module and module + ".input" * is_transcoder, "hook_name_out": module}
    config = {
        "architecture": "topk" + "_skip" * ("W_skip" in tensors) + "_transcoder" * is_transcoder,
        "d_in": own["d_in"],
        "d_sae": len(tensors["b_enc"]),
        "d_out": len(tensors["b_dec"]),
        "k": own["k"],
        "apply_b_dec_to_input": not is_transcoder,
        "rescale_acts_by_decoder_norm": False,
        "metadata": metadata | {"model_from_pretrained_kwargs": {"center_writing_weights": False}},
    }
    return config, tensors


def from_sae_lens(sae: Any, name: str, location: str | None) -> Basis:
    config, trained_on = sae.cfg.to_dict(), sae.cfg.metadata
    require_covered(config["architecture"], name)
    if config["normalize_activations"] == "expected_average_only_in":
        raise UserError(
            f"{name} was trained on rescaled inputs, and the scale is not among its weights. Name its release, as "
            "--sae RELEASE:ID, or fold the scale in with sae-lens and save it again."
        )
    if trained_on.hook_head_index is not None:
        raise UserError(f"{name} was trained on one attention head, and actdb reads only whole layers.")
    if location is None:  # The caller's own object is left as it is.
        tensors, sae = sae.state_dict(), type(sae).from_dict(config | {"device": "cpu", "dtype": "float32"})
        sae.load_state_dict(tensors)
    if config["reshape_activations"] == "hook_z":
        sae.turn_off_forward_pass_hook_z_reshaping()
    is_centred = (trained_on.model_from_pretrained_kwargs or {}).get("center_writing_weights")
    return Basis(
        "sae",
        name,
        location,
        tensors_sha256(sae.state_dict(), [*map(config.get, SETTINGS), bool(is_centred)]),
        sae.eval().requires_grad_(False),
        source=trained_on.hook_name or "",
        target=trained_on.hook_name_out or (UNKNOWN if "transcoder" in config["architecture"] else ""),
        reads=config["d_in"],
        units=config["d_sae"],
        directions=sae.W_dec.detach(),
        is_shareable=config["normalize_activations"] != "constant_norm_rescale",  # It keeps the scale on itself.
        model=trained_on.model_name,
        context=trained_on.context_size,
        bos=trained_on.prepend_bos,
        is_centred=is_centred,
    )


def own_sae(coder: Any) -> Basis:
    """It is known by its class and its arrays."""
    if not callable(getattr(coder, "encode", None)):
        raise UserError(
            f"An SAE is a folder, a release or an object with an encode method, not a {type(coder).__name__}."
        )
    held = coder.state_dict() if isinstance(coder, nn.Module) else getattr(coder, "__dict__", {})
    tensors = {name: torch.as_tensor(value) for name, value in held.items() if hasattr(value, "shape")}
    decoder = getattr(coder, "W_dec", None)
    sha256 = tensors_sha256(tensors, type(coder).__qualname__)
    directions = decoder.detach().cpu().float() if isinstance(decoder, Tensor) else None
    return Basis("sae", "sae", None, sha256, coder, directions=directions, is_shareable=False, is_centred=False)
