"""A padded batch of 256 sentences: `TokkitTokenizer` against `AutoTokenizer`.

python benchmarks/padded_batch.py [--text FILE] [--rounds N] [--offsets] [MODEL ...]

Each round takes sentences that neither tokenizer has seen, and times one call of each.
"""

import argparse
import re
import statistics
import time
from pathlib import Path
from pydoc_data.topics import topics

from transformers import AutoTokenizer

from tokkit_adapters.transformers import TokkitTokenizer

MODELS = (
    "openai-community/gpt2",
    "FacebookAI/roberta-base",
    "google-bert/bert-base-uncased",
    "google-t5/t5-small",
    "FacebookAI/xlm-roberta-base",
    "HuggingFaceTB/SmolLM3-3B",
)
BATCH_SIZE = 256
OPTIONS = {"padding": True, "truncation": True, "return_tensors": "np"}


def batches(text):
    """Batches of the text's distinct sentences."""
    sentences = re.split(r"(?<=[.!?]) ", " ".join(text.split()))
    sentences = list(dict.fromkeys(each for each in sentences if 20 <= len(each) <= 300))
    starts = range(0, len(sentences) - BATCH_SIZE + 1, BATCH_SIZE)
    return [sentences[start : start + BATCH_SIZE] for start in starts]


def measure(model, rounds, options):
    """The median seconds of AutoTokenizer and of tokkit. The first round only warms them up."""
    tokenizers = [loader.from_pretrained(model) for loader in (AutoTokenizer, TokkitTokenizer)]
    for tokenizer in tokenizers:
        tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    times = [[], []]
    for texts in rounds:
        results = []
        for tokenizer, seconds in zip(tokenizers, times, strict=True):
            start = time.perf_counter()
            batch = tokenizer(texts, **options)
            seconds.append(time.perf_counter() - start)
            results.append({name: array.tolist() for name, array in batch.items()})
            del batch  # Or freeing it would count towards the next call.
        if results[0] != results[1]:
            raise SystemExit(f"{model}: the two batches differ, so their times mean nothing.")
    return [statistics.median(seconds[1:]) for seconds in times]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", nargs="*", default=MODELS, help="Hub ids or folders")
    parser.add_argument(
        "--text", type=Path, help="a UTF-8 file to take sentences from, if not Python's manual"
    )
    parser.add_argument("--rounds", type=int, default=50, help="the most batches to time")
    parser.add_argument("--offsets", action="store_true", help="ask for the offsets too")
    arguments = parser.parse_args()
    options = OPTIONS | {"return_offsets_mapping": arguments.offsets}
    text = (
        arguments.text.read_text(encoding="utf-8") if arguments.text else "\n".join(topics.values())
    )
    rounds = batches(text)[: arguments.rounds + 1]
    if len(rounds) < 2:
        parser.error(f"the text needs at least {2 * BATCH_SIZE} different sentences")

    print(f"Median of {len(rounds) - 1} batches of {BATCH_SIZE} sentences\n")
    print("| Model | AutoTokenizer, ms | TokkitTokenizer, ms | Ratio |\n|---|--:|--:|--:|")
    for model in arguments.models:
        stock, ours = measure(model, rounds, options)
        print(f"| {model} | {stock * 1e3:.1f} | {ours * 1e3:.2f} | {stock / ours:.3g}x |")


if __name__ == "__main__":
    main()
