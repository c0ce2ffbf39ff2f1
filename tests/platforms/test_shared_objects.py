"""Objects that threads share. Under the GIL these tests are easy, and without it they race."""

import threading
from concurrent.futures import ThreadPoolExecutor

import tokkit
from support.chats import template_tokenizer, user
from tokkit.spec import Split, WordLevel

THREADS = 4
WORDS = [f"w{id_:05}" for id_ in range(20_000)]
SPEC = tokkit.Spec(
    model=WordLevel(pieces=WORDS), splitters=[Split(pattern=" ", behavior="removed")]
)


def in_threads(work):
    """What `work(index)` gives in each thread. They start at once."""
    start = threading.Barrier(THREADS)

    def call(index):
        start.wait()
        return work(index)

    with ThreadPoolExecutor(THREADS) as pool:
        return list(pool.map(call, range(THREADS)))


def test_many_short_calls_each_get_a_worker_and_ints_of_their_own():
    tok = tokkit.Tokenizer(SPEC, engine="native")
    encoded = in_threads(lambda _: [tok.encode(word) for word in WORDS])
    assert encoded == [[[id_] for id_ in range(len(WORDS))]] * THREADS


def test_threads_may_be_the_first_to_read_the_same_tokens():
    tok = tokkit.Tokenizer(SPEC, engine="native")
    results = [tok.tokenize(" ".join(WORDS[:500])) for _ in range(200)]
    ids, offsets = list(range(500)), [(7 * id_, 7 * id_ + 6) for id_ in range(500)]

    def read(_):
        return all((t.ids, t.offsets, t.word_ids) == (ids, offsets, ids) for t in results)

    assert all(in_threads(read))


def test_a_list_may_change_while_another_thread_decodes_it():
    """Emptying the list frees its items. Each decoding sees it either full or empty."""
    tok = tokkit.Tokenizer(SPEC, engine="native")
    ids, whole = [], tok.decode(list(range(len(WORDS))))

    def work(index):
        for _ in range(300):
            if index:
                assert tok.decode(ids) in ("", whole)
            else:
                ids.clear()
                ids.extend(list(range(len(WORDS))))

    in_threads(work)


def test_threads_render_chats_with_their_own_budgets():
    tok = template_tokenizer("{% for m in messages %}{{ m.content * 300 }};{% endfor %}")

    def render(index):
        return {tok.decode(tok.encode_chat([user(f"{index}a")] * 3)) for _ in range(30)}

    assert in_threads(render) == [{(f"{index}a" * 300 + ";") * 3} for index in range(THREADS)]
