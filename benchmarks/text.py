"""A scan of text, as a whole command, beside its baselines.

    python benchmarks/text.py neurons|sae|memory [--tokens 500000] [--rounds 3] [--device cpu]

The documents are GUM's, each made anew by starting at another of its lines.
"""

import argparse
import json
from itertools import count
from pathlib import Path
from statistics import median

import torch
from photographs import DATA, SHARED
from text_baselines import MODEL, delphi, full_batches, loop
from timing import actdb_command
from transformers import AutoModelForCausalLM, AutoTokenizer, GPT2Config, GPT2LMHeadModel

import actdb

BASELINE_BATCHES = 5
FEATURES, ACTIVE = 24_576, 60
LETTERS_IN_A_TOKEN = 4.6


def corpus(tokens: int) -> tuple[Path, list[str]]:
    originals = [json.loads(line)["text"].splitlines() for line in (SHARED / "text" / "gum.jsonl").open()]
    texts: list[str] = []
    letters = 0
    for number in count():
        turn, lines = number // len(originals), originals[number % len(originals)]
        texts.append("\n".join([f"{turn}.", *lines[turn % len(lines) :], *lines[: turn % len(lines)]]))
        if (letters := letters + len(texts[-1])) >= tokens * LETTERS_IN_A_TOKEN:
            break
    path = DATA / f"text{tokens}.jsonl"
    path.write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
    return path, texts


@torch.no_grad()
def stand_in_sae(batches: torch.Tensor) -> Path:
    """As wide and as sparse as the published one for resid8, but untrained: each feature is some token's own vector.

    So, as in a trained one, a few features are active far more often than most.
    """
    from sae_lens import StandardSAE, StandardSAEConfig

    folder = DATA / "sae"
    if not folder.exists():
        model = AutoModelForCausalLM.from_pretrained(MODEL).transformer.eval()
        vectors = torch.cat([model(batch, output_hidden_states=True).hidden_states[8][:, 1:] for batch in batches])
        vectors = vectors.flatten(0, 1)
        centred, chance = vectors - vectors.mean(0), torch.Generator().manual_seed(0)
        rows = centred[torch.randint(len(centred), (FEATURES,), generator=chance)]
        rows = torch.nn.functional.normalize(rows + rows.std() * torch.randn(rows.shape, generator=chance))
        sae = StandardSAE(StandardSAEConfig(768, FEATURES))
        sae.W_enc.data, sae.W_dec.data, sae.b_dec.data = rows.T.contiguous(), rows, vectors.mean(0)
        scores = (centred[::8] @ rows.T).flatten()
        sae.b_enc.data.fill_(-scores.topk(len(centred[::8]) * ACTIVE).values[-1])
        sae.cfg.metadata.hook_name = "blocks.8.hook_resid_pre"
        sae.save_model(folder)
    return folder


def tiny_model() -> Path:
    folder = DATA / "tiny-gpt2"
    torch.manual_seed(0)
    GPT2LMHeadModel(GPT2Config(n_embd=16, n_layer=1, n_head=1)).save_pretrained(folder)
    AutoTokenizer.from_pretrained(MODEL).save_pretrained(folder)
    return folder


def scan(path: Path, name: str, *options: object) -> tuple[float, float, Path]:
    """Tokens a second, megabytes of memory, and the index."""
    db = DATA / f"{name}.duckdb"
    db.unlink(missing_ok=True)
    finished = actdb_command("ingest", "text", path, *options, "--db", db)
    tokens = actdb.open(db).query("SELECT sum(tokens)::BIGINT FROM passages")[0][0].as_py()
    print(f"{tokens:,} tokens in {finished.seconds:.1f} s and {finished.megabytes:,.0f} MB", flush=True)
    return tokens / finished.seconds, finished.megabytes, db


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("what", choices=["neurons", "sae", "memory"])
    parser.add_argument("--tokens", type=int, default=500_000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--device", default="cpu")
    asked = parser.parse_args()
    DATA.mkdir(parents=True, exist_ok=True)
    if asked.what == "memory":
        for tokens in (50_000, 500_000, 5_000_000):
            scan(corpus(tokens)[0], "tiny-text", "--model", tiny_model())
        return

    path, texts = corpus(asked.tokens)
    batches = full_batches(texts, BASELINE_BATCHES)
    if asked.what == "sae":
        options = ["--sae", sae := stand_in_sae(batches), "--allow-poor-fit"]
        baselines = {"delphi": lambda: delphi(batches, sae)}
    else:
        options = ["--layer", "mlp6"]
        baselines = {"careful loop": lambda: loop(batches, True), "hook loop": lambda: loop(batches[:3], False)}
    rates: dict[str, list[float]] = {name: [] for name in ("actdb", *baselines)}
    for _ in range(asked.rounds):
        rate, _, db = scan(path, asked.what, *options, "--device", asked.device)
        rates["actdb"].append(rate)
        for name, baseline in baselines.items():
            rates[name].append(baseline())
    for name, each in rates.items():
        print(f"{name}: {median(each):,.0f} tokens/s, {median(rates['actdb']) / median(each):.2f}x")
    if asked.what == "sae":
        nonzeros = actdb.open(db).query("SELECT count(*) FROM _actdb_store.nonzeros")[0][0].as_py()
        print(f"{nonzeros:,} non-zeros, {db.stat().st_size / nonzeros:.2f} bytes each")


if __name__ == "__main__":
    main()
