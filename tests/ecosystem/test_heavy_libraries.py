"""xgrammar, outlines, TRL and Whisper on the adapter, each against `AutoTokenizer`."""

import numpy as np
import pytest
import torch
import transformers
from transformers import AutoTokenizer

from support import assets
from tokkit_adapters.transformers import TokkitTokenizer, patch_auto_tokenizer

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
PATTERN = r'\{"kite": "[a-z ]{1,12}"\}'


def both(name):
    folder = assets.hub(name)
    ours = TokkitTokenizer.from_pretrained(folder, follow_class=True if name == SMOLLM2 else None)
    return ours, AutoTokenizer.from_pretrained(folder)


def tiny_model(tokenizer):
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
    config = transformers.LlamaConfig(vocab_size=len(tokenizer), num_hidden_layers=1, **sizes)
    return transformers.LlamaForCausalLM(config)


@pytest.mark.parametrize("name", ["openai-community/gpt2", "HuggingFaceTB/SmolLM3-3B"])
def test_xgrammar_gives_the_same_masks(name):
    import xgrammar

    results = []
    for tokenizer in both(name):
        info = xgrammar.TokenizerInfo.from_huggingface(tokenizer)
        matcher = xgrammar.GrammarMatcher(xgrammar.GrammarCompiler(info).compile_regex(PATTERN))
        mask = xgrammar.allocate_token_bitmask(1, info.vocab_size)
        results.append([info.dump_metadata(), info.decoded_vocab])
        for id_ in tokenizer.encode('{"kite": "a red one"}', add_special_tokens=False):
            matcher.fill_next_token_bitmask(mask)
            results[-1].append(mask.tolist())
            assert matcher.accept_token(id_)
    assert results[0] == results[1]


@pytest.mark.parametrize("backend", ["outlines_core", "xgrammar", "llguidance"])
def test_outlines_generates_the_same_text(backend):
    import outlines

    texts = []
    for tokenizer in both("openai-community/gpt2"):
        model = outlines.from_transformers(tiny_model(tokenizer), tokenizer)
        options = {"max_new_tokens": 30, "do_sample": False, "eos_token_id": tokenizer.eos_token_id}
        texts.append(model("A kite:", outlines.types.Regex(PATTERN), backend=backend, **options))
    assert texts[0] == texts[1]
    assert texts[0].startswith('{"kite": "')


def test_trl_takes_the_same_steps_with_the_tokenizer_that_it_loads_itself(tmp_path):
    import datasets
    import trl

    stock = both(SMOLLM2)[1]
    tiny_model(stock).save_pretrained(tmp_path / "model")
    stock.save_pretrained(tmp_path / "model")
    chats = [
        [{"role": "user", "content": f"Kite {n}?"}, {"role": "assistant", "content": "Yes. " * n}]
        for n in range(1, 5)
    ]

    def trained():
        settings = {"max_steps": 2, "per_device_train_batch_size": 2, "save_strategy": "no"}
        trainer = trl.SFTTrainer(
            str(tmp_path / "model"),
            args=trl.SFTConfig(
                tmp_path / "out", use_cpu=True, bf16=False, report_to=[], **settings
            ),
            train_dataset=datasets.Dataset.from_dict({"messages": chats}),
        )
        return trainer, trainer.train().training_loss

    with patch_auto_tokenizer():
        ours, loss = trained()
    theirs, expected = trained()
    assert type(ours.processing_class) is TokkitTokenizer
    assert list(ours.train_dataset["input_ids"]) == list(theirs.train_dataset["input_ids"])
    assert loss == expected


def test_whisper_transcribes_as_without_the_patch():
    folder = str(assets.hub("openai/whisper-tiny", weights=True))
    audio = np.sin(np.arange(16_000) / 9, dtype=np.float32)

    def transcript():
        recognize = transformers.pipeline("automatic-speech-recognition", model=folder)
        options = {"max_new_tokens": 4, "num_beams": 1, "language": "en"}
        return recognize(audio, return_timestamps=True, generate_kwargs=options)

    with patch_auto_tokenizer():
        found = transcript()
    assert found == transcript()
