"""Print the table of docs/replies.md: on how many chat templates generated calls come back whole.

Each message is written by the template and parsed back, as text and as a stream of ids. Run it
again with TOKKIT_DISABLE_PLUGINS=replies to see what inference reads alone.
"""

import argparse
import sys
from collections import Counter
from pathlib import Path

import tokkit

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support import assets, replies


def report(title, paths, messages):
    counts = Counter()
    for path in paths:
        tok = replies.stand_in(path.read_text(encoding="utf-8"))
        if not (most := replies.most_calls(tok)):
            continue
        counts["write calls"] += 1
        name = tokkit.ReplyParser(tok, prompt="", variables=replies.VARIABLES).format.name
        counts["with a plugin's format"] += name != "inferred"
        faults = []
        for seed in range(messages):
            try:
                faults.append(replies.round_trip_fault(tok, *replies.generated(seed, most)))
            except tokkit.TokkitError:
                counts["messages that a template refuses"] += 1
        if faults := list(filter(None, faults)):
            print(
                f"  {path.stem}: {len(faults)} of {messages} differ, such as {min(faults, key=len)}"
            )
        counts["come back whole"] += not faults
    print(f"{title}, {len(paths)} templates: {dict(counts)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--messages", type=int, default=30, help="for each template")
    messages = parser.parse_args().messages
    report("llama.cpp", sorted(assets.llama_cpp_models().glob("templates/*.jinja")), messages)
    trl = sorted(assets.package("trl", "1.20.0").glob("trl/chat_templates/*.jinja"))
    report("trl", [path for path in trl if not path.stem.endswith("_training")], messages)


if __name__ == "__main__":
    main()
