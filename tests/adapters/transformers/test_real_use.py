"""The adapter inside generation, pipelines, collators, Trainer and datasets, with real models."""

from threading import Thread

import pytest
import torch
import transformers
from transformers import AutoTokenizer

from support import assets
from tokkit_adapters.transformers import TokkitTokenizer, patch_auto_tokenizer

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
TEXTS = ["A short one.", "Tokenizers split unbelievably long words, naturally.", "Why?", "Zürich"]


def with_weights(name):
    """A model's folder, our tokenizer for it, and the stock one."""
    folder = assets.hub(name, weights=True)
    return folder, TokkitTokenizer.from_pretrained(folder), AutoTokenizer.from_pretrained(folder)


@pytest.fixture(scope="module", autouse=True)
def one_thread():
    """The models are small, and other tests run beside these."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture(scope="module")
def language_model():
    folder, ours, stock = with_weights(SMOLLM2)
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    return model, ours, stock


def test_generation_stops_at_a_string_and_streams(language_model):
    model, ours, _ = language_model
    streamer = transformers.TextIteratorStreamer(ours, skip_prompt=True, timeout=120)
    options = {"max_new_tokens": 12, "do_sample": False, "stop_strings": [", te"]}
    prompt = ours("one, two, three, four, five, six, seven, eight,", return_tensors="pt")
    options |= {**prompt, "tokenizer": ours, "streamer": streamer}
    thread = Thread(target=model.generate, kwargs=options)
    thread.start()
    assert "".join(streamer) == " nine, ten"
    thread.join()


@pytest.mark.transformers5
@pytest.mark.parametrize("name", ["gpt-2", "llama-spm"])
def test_a_stop_string_is_found_across_tokens_that_are_parts_of_a_character(name):
    tokenizer = TokkitTokenizer.from_pretrained(assets.gguf(name))
    stop = transformers.StopStringCriteria(tokenizer, ["🪁"])
    ids = tokenizer("a kite 🪁", return_tensors="pt").input_ids
    assert (stop(ids, None).item(), stop(ids[:, :-1], None).item()) == (True, False)


def test_the_text_generation_pipeline_answers_a_chat_alike(language_model):
    model, *tokenizers = language_model
    chat = [{"role": "user", "content": "Name a colour."}]
    ours, stock = (
        transformers.pipeline("text-generation", model=model, tokenizer=each)(
            chat, max_new_tokens=4, do_sample=False
        )
        for each in tokenizers
    )
    assert ours == stock
    assert ours[0]["generated_text"][-1]["content"]


def test_the_feature_extraction_pipeline_loads_this_class_and_gives_the_same_vectors():
    folder = str(assets.hub(MINILM, weights=True))
    with patch_auto_tokenizer():
        ours = transformers.pipeline("feature-extraction", model=folder)
    assert isinstance(ours.tokenizer, TokkitTokenizer)
    stock = AutoTokenizer.from_pretrained(folder)
    stock = transformers.pipeline("feature-extraction", model=ours.model, tokenizer=stock)
    assert ours(TEXTS, batch_size=2) == stock(TEXTS, batch_size=2)


@pytest.fixture(scope="module")
def taggers():
    folder, *tokenizers = with_weights("dslim/bert-base-NER")
    model = transformers.AutoModelForTokenClassification.from_pretrained(folder)
    return [transformers.pipeline("ner", model=model, tokenizer=each) for each in tokenizers]


@pytest.mark.parametrize("strategy", ["none", "simple", "first", "average", "max"])
def test_the_ner_pipeline_finds_the_same_entities(taggers, strategy):
    text = "Wolfgang Przybylski (Hewlett-Packard) left Zürich."
    ours, stock = (tagger(text, aggregation_strategy=strategy) for tagger in taggers)
    assert ours == stock
    assert len(ours) >= 3


@pytest.mark.parametrize(
    ("collator", "options", "labelled"),
    [
        ("DataCollatorWithPadding", {"pad_to_multiple_of": 8}, False),
        ("DataCollatorForLanguageModeling", {"mlm_probability": 0.5}, False),
        ("DataCollatorForLanguageModeling", {"mlm": False}, False),
        ("DataCollatorForSeq2Seq", {}, True),
        ("DataCollatorForTokenClassification", {}, True),
    ],
)
def test_collators_give_the_same_batches(collator, options, labelled, ours, stock):
    batches = []
    for tokenizer in (ours("bert"), stock("bert")):
        torch.manual_seed(0)
        rows = [tokenizer(text, text_target=text if labelled else None) for text in TEXTS]
        batch = getattr(transformers, collator)(tokenizer, **options)(rows)
        batches.append({name: tensor.tolist() for name, tensor in batch.items()})
    assert batches[0] == batches[1]


def test_trainer_takes_the_same_steps_and_its_checkpoint_reloads(tmp_path):
    folder, ours, stock = with_weights(MINILM)
    losses = []
    for tokenizer in (stock, ours):
        torch.manual_seed(0)
        classifier = transformers.AutoModelForSequenceClassification
        settings = {"max_steps": 3, "per_device_train_batch_size": 2, "save_strategy": "no"}
        trainer = transformers.Trainer(
            model=classifier.from_pretrained(folder, num_hidden_layers=1),
            args=transformers.TrainingArguments(tmp_path, use_cpu=True, report_to=[], **settings),
            train_dataset=[{**tokenizer(text), "label": n % 2} for n, text in enumerate(TEXTS)],
            processing_class=tokenizer,
        )
        losses.append(trainer.train().training_loss)
    assert losses[0] == losses[1]
    trainer.save_model(tmp_path)
    for loader in (TokkitTokenizer, AutoTokenizer):
        assert loader.from_pretrained(tmp_path)(TEXTS).data == stock(TEXTS).data


@pytest.mark.transformers5
def test_datasets_maps_in_two_processes_and_use_does_not_spoil_its_cache(ours, stock):
    import datasets

    tokenizer = ours("roberta")
    fingerprint = datasets.fingerprint.Hasher.hash(tokenizer)
    tokenizer(TEXTS, padding=True, truncation=True, return_offsets_mapping=True)
    assert datasets.fingerprint.Hasher.hash(tokenizer) == fingerprint
    dataset = datasets.Dataset.from_dict({"text": TEXTS * 4})
    mapped = dataset.map(lambda rows: tokenizer(rows["text"]), batched=True, num_proc=2)
    assert list(mapped["input_ids"]) == stock("roberta")(TEXTS * 4).input_ids
