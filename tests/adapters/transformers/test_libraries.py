"""Other people's code on the adapter, each time against the same code on `AutoTokenizer`."""

import copy

import numpy as np
import pytest
import transformers
from PIL import Image
from transformers import AutoProcessor, AutoTokenizer

from support import assets
from tokkit_adapters.transformers import TokkitTokenizer, patch_auto_tokenizer

IMAGE = Image.fromarray(np.arange(32 * 32 * 3, dtype=np.uint8).reshape(32, 32, 3))
TEMPLATE = (
    "{% for m in messages %}{{ m.role }}:{% for part in m.content %}"
    "{% if part.type == 'image' %}<image>"
    "{% elif m.role == 'assistant' %}{% generation %} {{ part.text }}{% endgeneration %}"
    "{% else %}{{ part.text }}{% endif %}{% endfor %}\n{% endfor %}"
)


def image_processor():
    return transformers.CLIPImageProcessor(size={"shortest_edge": 8}, crop_size=8)


@pytest.fixture
def pair(ours, folder):
    """GPT-2's tokenizer, ours and the stock one, with the tokens that a vision model adds."""
    pair = ours("gpt2"), AutoTokenizer.from_pretrained(folder("gpt2"))
    for tokenizer in pair:
        tokenizer.add_special_tokens({"pad_token": "<p>", "additional_special_tokens": ["<image>"]})
    return pair


@pytest.mark.transformers5
@pytest.mark.filterwarnings("ignore::tokkit.TokkitWarning")
@pytest.mark.parametrize("name", ["gpt2", "llama-spm"])
def test_llguidance_gives_the_same_masks(name, ours, stock, tmp_path):
    import llguidance.hf

    if name == "gpt2":
        tokenizers = ours(name), stock(name)
    else:
        (tokenizer := TokkitTokenizer.from_pretrained(assets.gguf(name))).save_pretrained(tmp_path)
        tokenizers = tokenizer, AutoTokenizer.from_pretrained(tmp_path)
    grammar = llguidance.LLMatcher.grammar_from_regex(r' ?\{"kite": "[a-zé ]+"\}')
    masks = []
    for tokenizer in tokenizers:
        matcher = llguidance.LLMatcher(llguidance.hf.from_tokenizer(tokenizer), grammar)
        masks.append([])
        for id_ in tokenizer.encode('{"kite": "a red café"}', add_special_tokens=False):
            masks[-1].append(matcher.compute_bitmask())
            assert matcher.consume_token(id_)
        assert matcher.is_accepting()
    assert masks[0] == masks[1]


@pytest.mark.transformers5
def test_sentence_transformers_gives_the_same_vectors_and_saves_a_stock_folder(tmp_path):
    from sentence_transformers import SentenceTransformer

    texts = ["A short one.", "Tokenizers split UNBELIEVABLY long words. " * 80]
    stock = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2", device="cpu")
    with patch_auto_tokenizer():
        ours = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2", device="cpu")
    assert type(ours.tokenizer) is TokkitTokenizer
    assert ours.encode(texts).tolist() == stock.encode(texts).tolist()
    ours.save(str(tmp_path), create_model_card=False)
    assert AutoTokenizer.from_pretrained(tmp_path)(texts).data == stock.tokenizer(texts).data


def test_whisper_labels_and_saves_as_without_the_patch(tmp_path):
    folder = str(assets.hub("openai/whisper-tiny", weights=True))

    def results(saved):
        processor = AutoProcessor.from_pretrained(folder, language="german", task="transcribe")
        processor.save_pretrained(saved)
        as_loaded = processor(text="Hallo").input_ids
        processor.tokenizer.set_prefix_tokens()  # Only now does 4.57 follow those keywords.
        return (
            as_loaded,
            processor(text="Hallo").input_ids,
            processor.decode([50364, 21242], skip_special_tokens=True),
            type(AutoProcessor.from_pretrained(saved).tokenizer),
        )

    with patch_auto_tokenizer():
        found = results(tmp_path / "patched")
    assert found == results(tmp_path / "stock")
    assert found[1][:3] == [50258, 50261, 50359]  # The start, German, and the task.


def test_llama_4s_processor_pads_on_its_own_side_also_once_saved(pair, tmp_path):
    pair[0].save_pretrained(tmp_path)
    batches = [
        transformers.Llama4Processor(image_processor(), each)(text=["a", "b c d"], padding=True)
        for each in (*pair, *(each.from_pretrained(tmp_path) for each in (pair[0], AutoTokenizer)))
    ]
    assert batches[0]["attention_mask"] == [[0, 0, 1], [1, 1, 1]]
    assert all(dict(batch) == dict(batches[0]) for batch in batches)


def test_llavas_processor_masks_the_assistants_tokens(pair):
    question = [{"type": "image", "image": IMAGE}, {"type": "text", "text": "What is it?"}]
    chat = [
        {"role": "user", "content": question},
        {"role": "assistant", "content": [{"type": "text", "text": "A striped kite."}]},
    ]
    ours, stock = (
        transformers.LlavaProcessor(
            image_processor(), each, patch_size=4, chat_template=TEMPLATE
        ).apply_chat_template(
            copy.deepcopy(chat), tokenize=True, return_dict=True, return_assistant_tokens_mask=True
        )
        for each in pair
    )
    assert (ours["input_ids"], ours["assistant_masks"]) == (
        stock["input_ids"],
        stock["assistant_masks"],
    )
    assert 0 < sum(ours["assistant_masks"][0]) < len(ours["input_ids"][0])
