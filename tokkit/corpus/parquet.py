"""Reads one column of a Parquet file, some rows at a time."""

from collections.abc import Iterator
from typing import Any

from tokkit.corpus.blocks import BLOCK_SIZE, BadRecord, Records
from tokkit.corpus.manifest import Input
from tokkit.errors import TokkitError

_MAX_ROWS = 1024
"""Rows in a block. Byte sizes alone are no guide, since Parquet stores a repeated value once."""


def blocks(index: int, source: Input, done: int, field: str) -> Iterator[Records]:
    """The file's blocks, after the first `done` rows."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        # With these two settings a row group is streamed, and not read whole.
        with pq.ParquetFile(source.path, buffer_size=BLOCK_SIZE, pre_buffer=False) as file:
            _check_column(file.schema_arrow, field, source.path)
            for first, column in _columns(file, field, done):
                position = source.size * (first + len(column) - 1) // file.metadata.num_rows
                values = column.cast(pa.large_binary()).to_pylist()
                texts = [_text(value, row, field) for row, value in enumerate(values, first)]
                yield Records(input=index, position=position, first=first, texts=texts)
    except (pa.ArrowException, OSError) as error:
        raise TokkitError(
            f"{source.path}: cannot be read as Parquet ({error}). Download it again."
        ) from None


def _check_column(schema: Any, field: str, path: str) -> None:
    def holds_text(column: Any) -> bool:
        kind = column.type.value_type if hasattr(column.type, "index_type") else column.type
        return str(kind).removeprefix("large_").removesuffix("_view") in ("string", "binary")

    if field not in (names := [column.name for column in schema if holds_text(column)]):
        raise TokkitError(
            f"{path}: no column of text is called {field!r}. "
            f"Choose among {', '.join(map(repr, names[:20])) or 'none'} with field=..."
        )


def _columns(file: Any, field: str, done: int) -> Iterator[tuple[int, Any]]:
    """Runs of the column's values, each with the number of its first row."""
    passed = 0
    for number in range(file.num_row_groups):
        group = file.metadata.row_group(number)
        if passed + group.num_rows <= done:
            passed += group.num_rows
            continue
        rows = min(max(BLOCK_SIZE * group.num_rows // (group.total_byte_size + 1), 1), _MAX_ROWS)
        for batch in file.iter_batches(rows, [number], [field], use_threads=False):
            skipped = max(done - passed, 0)
            if skipped < len(batch):
                yield passed + skipped + 1, batch.column(0)[skipped:]
            passed += len(batch)


def _text(value: bytes | None, row: int, field: str) -> str | BadRecord:
    try:
        return BadRecord(row, f"{field!r} is null") if value is None else value.decode()
    except UnicodeDecodeError:
        return BadRecord(row, "not valid UTF-8")
