"""Tokenizing a corpus into NumPy shards, and reading them back.

Input files are read as blocks (`sources`), each block is encoded by a thread or a Dask worker
(`encoding`, `workers`, `cluster`), and the results are written in order (`shards`). So the output
does not depend on the number of workers, and a run can resume after any shard (`folder`).
"""

from tokkit.corpus.reading import Corpus
from tokkit.corpus.run import tokenize_corpus

__all__ = ["Corpus", "tokenize_corpus"]
