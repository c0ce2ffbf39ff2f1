"""What tests run in other processes, which must be able to import it."""

import copy
from multiprocessing.reduction import ForkingPickler


def send_batches(tokenizer, texts, queue):
    """Two batches as a DataLoader's worker pickles them, each with whether that traced it."""
    own = copy.deepcopy(tokenizer)
    own.add_tokens("zyzzy")
    for each in (tokenizer, own):
        batch = each(texts, padding=True)
        data = bytes(ForkingPickler.dumps(batch))
        queue.put((data, "traced" in vars(batch.encodings._texts)))
