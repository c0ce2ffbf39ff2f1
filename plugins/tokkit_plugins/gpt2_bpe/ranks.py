"""The well-known rank files of this family, by SHA-256, and what each leaves out."""

from tokkit_plugins.gpt2_bpe.names import GPT4O
from tokkit_plugins.toolkit.byte_level import RankFile
from tokkit_plugins.toolkit.patterns import GPT2, gpt4


def _llama4_tokens() -> dict[str, int]:
    def reserved(group: str, start: int, stop: int) -> list[str]:
        return [f"{group}reserved_special_token_{number}" for number in range(start, stop)]

    text, vision = "text_post_train_", "vision_"
    names = [
        *("begin_of_text", "end_of_text", "fim_prefix", "fim_middle", "fim_suffix"),
        *("header_start", "header_end", "eom", "eot", "step", *reserved(text, 0, 6)),
        *("python_start", "python_end", "finetune_right_pad", *reserved(text, 8, 69)),
        *("image_start", "image_end", *reserved(vision, 0, 2)),
        *("tile_x_separator", "tile_y_separator", *reserved(vision, 2, 6)),
        *("image", *reserved(vision, 6, 7), "patch", *reserved(vision, 7, 1048)),
        *(*reserved("reasoning_", 0, 8), "reasoning_thinking_start", "reasoning_thinking_end"),
        *reserved("", 0, 904),
    ]
    return {f"<|{name}|>": id_ for id_, name in enumerate(names, 200000)}


RANKS = {
    "d0bdbaf59b0762c8c807617e2d8ea51420eb1b1de266df2495be755c8e0ed6ed": RankFile(
        name="Llama 4", pattern=GPT4O, special_tokens=_llama4_tokens, bos="<|begin_of_text|>"
    ),
    "306cd27f03c1a714eca7108e03d66b7dc042abe8c258b44c199a7ed9838dd930": RankFile(
        name="r50k_base", pattern=GPT2, special_tokens=lambda: {"<|endoftext|>": 50256}
    ),
    "94b5ca7dff4d00767bc256fdd1b27e5b17361d7b8a5f968547f9f23eb70d2069": RankFile(
        name="p50k_base", pattern=GPT2, special_tokens=lambda: {"<|endoftext|>": 50256}
    ),
    "223921b76ee99bde995b7ff738513eef100fb51d18c93597a113bcffe865b2a7": RankFile(
        name="cl100k_base",
        pattern=gpt4(spaces=r"\s+$|\s*[\r\n]|\s+(?!\S)|\s"),
        special_tokens=lambda: {
            "<|endoftext|>": 100257,
            "<|fim_prefix|>": 100258,
            "<|fim_middle|>": 100259,
            "<|fim_suffix|>": 100260,
            "<|endofprompt|>": 100276,
        },
    ),
    "446a9538cb6c348e3516120d7c08b09f57c36495e2acfffe59a5bf8b0cfb1a2d": RankFile(
        name="o200k_base",
        pattern=GPT4O,
        special_tokens=lambda: {"<|endoftext|>": 199999, "<|endofprompt|>": 200018},
    ),
}
