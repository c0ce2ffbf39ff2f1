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


def test_threads_that_first_read_a_trace_at_once_get_the_same_list():
    tok, ids = tokkit.Tokenizer(SPEC, engine="native"), list(range(len(WORDS))) * 20
    trace = tok._engines.trace(" ".join(WORDS * 20), False)
    for name, expected in (("ids", ids), ("word_ids", list(range(len(ids))))):
        first, *others = in_threads(lambda _, name=name: getattr(trace, name))
        assert first == expected
        assert all(other is first for other in others)


def test_a_list_may_change_while_another_thread_decodes_it():
    """Each decoding sees one whole state of the list."""
    tok = tokkit.Tokenizer(SPEC, engine="native")
    states = [[id_] * 100_000 for id_ in (1, 2)]
    ids, texts = states[0].copy(), {WORDS[id_] * 100_000 for id_ in (1, 2)}

    def work(index):
        for turn in range(100):
            if index % 2:
                is_whole = tok.decode(ids) in texts  # Apart, or pytest would print it all.
                assert is_whole
            else:
                ids[:] = states[turn % 2]

    in_threads(work)


def test_threads_render_chats_with_their_own_budgets():
    tok = template_tokenizer("{% for m in messages %}{{ m.content * 300 }};{% endfor %}")

    def render(index):
        return {tok.decode(tok.encode_chat([user(f"{index}a")] * 3)) for _ in range(30)}

    assert in_threads(render) == [{(f"{index}a" * 300 + ";") * 3} for index in range(THREADS)]
