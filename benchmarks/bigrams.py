"""The bigram filter, the whole bigram ingest and the bigram queries, each beside its baseline.

python benchmarks/bigrams.py filter
python benchmarks/bigrams.py ingest [--batches 8]
python benchmarks/bigrams.py queries INDEX
"""

import argparse
import math
import resource
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

BIN = Path(sys.executable).parent
QUERIES = [
    "known_names()",
    "known_names(min_logprob := -5, min_lift := 5, min_familiarity := NULL)",
    "circuit_coverage()",
    "name_neurons()",
    "explain_bigram('clint eastwood')",
    "phrase_tokens('taylor swift')",
    "bigram_predecessors(' the', shape := 'any')",
    "known_bigrams()",
    "known_bigrams(confirmed_only := false)",
    "known_bigrams(min_contribution := 2, shape := 'capitalised')",
    "known_bigrams(confirmed_only := false, shape := 'any')",
    "false_bigrams()",
    "explain_bigram(' Barack', ' Obama')",
    "explain_bigram(' Harry', ' Potter', neuron := 2637)",
    "bigram_completions(' Golden')",
    "bigram_predecessors(' Bay')",
    "bigram_neurons(' Harry', ' Potter')",
    "separating_neurons()",
    "neuron_components(2946)",
    "head_kernels()",
]


def timed(work, *arguments):
    started = time.perf_counter()
    result = work(*arguments)
    return time.perf_counter() - started, result


def load():
    import torch

    from actdb.ingest.bigrams.checkpoint import find_checkpoint
    from actdb.ingest.bigrams.model import LanguageModel

    torch.set_grad_enabled(False)
    checkpoint = find_checkpoint("gpt2")
    model = LanguageModel(checkpoint)
    return checkpoint, model, model.layer_zero.factors(7, 1, 500)


def plain_filter(factors):
    """1,024 query tokens at a time: multiply by all keys, take the row mean, compare, nonzero."""
    import torch

    found = []
    for start in range(0, len(factors.query), 1024):
        scores = factors.query[start : start + 1024] @ factors.key.T
        threshold = torch.maximum(scores.mean(1) + 4, scores.diagonal(start))
        found.append((scores > threshold[:, None]).nonzero()[:, 1])
    return torch.cat(found)


def our_filter(factors):
    import torch

    from actdb.ingest.bigrams.candidates import PairFilter
    from actdb.ingest.bigrams.runs import BLOCK

    pairs = PairFilter(factors.query, factors.key, 4, torch.device("cpu"))
    return torch.cat([pairs.candidates(range(s, s + BLOCK)).first for s in range(0, len(factors.key), BLOCK)])


def plain_confirmation_seconds(plain_model, context, first_tokens, batches):
    """The context and each first token through the model, 256 at a time. Every batch costs the same, so some do."""
    import torch

    def forward(batch):
        tokens = torch.cat([torch.tensor(context).expand(len(batch), -1), batch[:, None]], 1)
        plain_model(tokens, use_cache=False, logits_to_keep=1).logits.log_softmax(-1)

    sample = first_tokens[: 256 * batches]
    return sum(timed(forward, batch)[0] for batch in sample.split(256)) * len(first_tokens) / len(sample)


def our_ingest():
    with TemporaryDirectory() as folder:
        arguments = ["ingest", "bigrams", "--device", "cpu", "--db", Path(folder) / "index.duckdb"]
        subprocess.run([BIN / "actdb", *arguments], check=True, capture_output=True)


def report(name, baseline, ours):
    print(
        f"{name}: baseline {median(baseline):.2f} s, actdb {median(ours):.2f} s, {median(baseline) / median(ours):.1f}x"
    )


def compare_filters(options):
    *_, factors = load()
    runs = [[timed(work, factors) for work in (plain_filter, our_filter)] for _ in range(options.rounds)]
    print("candidates:", *(len(found) for _, found in runs[0]))
    report("filter", *([seconds for seconds, _ in side] for side in zip(*runs, strict=True)))


def compare_ingests(options):
    """The baseline is spared its start-up and stores nothing. actdb's time is the whole command's."""
    import torch
    from transformers import AutoModelForCausalLM

    checkpoint, model, factors = load()
    plain_model = AutoModelForCausalLM.from_pretrained(checkpoint.folder)
    context = model.context_ids("He wrote about")
    baseline, ours, first = [], [], torch.arange(len(factors.key))
    for _ in range(options.rounds):
        seconds, _ = timed(plain_filter, factors)
        baseline.append(seconds + plain_confirmation_seconds(plain_model, context, first, options.batches))
        ours.append(timed(our_ingest)[0])
    print(f"baseline from {options.batches} of {math.ceil(len(first) / 256)} batches")
    print(f"peak memory {resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 2**20:.1f} GiB")
    report("ingest", baseline, ours)


def time_queries(options):
    def shell(sql):
        subprocess.run([BIN / "duckdb", "-readonly", "-csv", options.index, sql], check=True, capture_output=True)

    for query in ["range(1)", *QUERIES]:
        print(f"{median(timed(shell, f'FROM {query}')[0] for _ in range(options.rounds)):.2f} s  {query}")


if __name__ == "__main__":
    benchmarks = {"filter": compare_filters, "ingest": compare_ingests, "queries": time_queries}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=benchmarks)
    parser.add_argument("index", nargs="?", default="actdb.duckdb", help="for queries: a default run and phrase list")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--batches", type=int, default=197, help="how many of the baseline's 197 batches to time")
    options = parser.parse_args()
    benchmarks[options.what](options)
