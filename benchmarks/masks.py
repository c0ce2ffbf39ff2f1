"""Assistant masks: 1,000 turns against 100, and `encode_chat_with_mask` against `encode_chat`.

python benchmarks/masks.py [--rounds N] [--model MODEL] [TEMPLATE.jinja ...]

A turn is a question and its answer. Without a template's file, the model's own template is used.
Each time is the least of several rounds, after one that warms the caches.
"""

import argparse
import time
import warnings
from functools import partial
from pathlib import Path

import tokkit

TURNS = (1, 100, 1000)


def chat(turns):
    messages = []
    for turn in range(turns):
        question = f"How many legs do {turn} spiders have, and why do they need so many?"
        answer = f"They have {8 * turn} legs. Spiders walk on four while they move the other four."
        messages += [
            {"role": "user", "content": question},
            {"role": "assistant", "content": answer},
        ]
    return messages


def least_seconds(functions, rounds):
    """The least time of each function. They take turns, so that noise hits them alike."""
    times = [[] for _ in functions]
    for _ in range(rounds + 1):
        for function, seconds in zip(functions, times, strict=True):
            start = time.process_time()
            function()
            seconds.append(time.process_time() - start)
    return [min(seconds[1:]) for seconds in times]


def measure(tok, template, turns, rounds):
    """The seconds for the ids alone, and for the ids with their mask."""
    options = {"template": template, "add_generation_prompt": False}
    encode = partial(tok.encode_chat, chat(turns), **options)
    with_mask = partial(tok.encode_chat_with_mask, chat(turns), **options)
    ids, mask = with_mask()
    replies = sum(before < bit for before, bit in zip([0, *mask], mask, strict=False))
    if ids != encode() or replies != turns:
        raise SystemExit("The ids or the mask are wrong, so their times mean nothing.")
    return least_seconds([encode, with_mask], rounds)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("templates", nargs="*", type=Path, metavar="TEMPLATE.jinja")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--rounds", type=int, default=7)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", tokkit.TokkitWarning)
    tok = tokkit.load(arguments.model)
    templates = {path.stem: path.read_text(encoding="utf-8") for path in arguments.templates}
    print("| Template | Mask, 1,000 turns / 100 | Mask / `encode_chat`: 1 turn | 100 | 1,000 |")
    print("|---|--:|--:|--:|--:|")
    for name, template in (templates or {arguments.model: None}).items():
        times = [measure(tok, template, turns, arguments.rounds) for turns in TURNS]
        ratios = [times[2][1] / times[1][1], *(masked / plain for plain, masked in times)]
        print(f"| {name} | " + " | ".join(f"{ratio:.1f}" for ratio in ratios) + " |")


if __name__ == "__main__":
    main()
