"""The tokenizer.json that may be saved beside a tokkit.json, for other tools to read.

The tokkit.json records that file's digest, so that `load` notices when a tool has changed it.
"""

import re
from typing import BinaryIO

from tokkit.formats.text import head, read_text

FILENAME = "tokenizer.json"
KEY = "tokenizer_json_sha256"


def digest(file: BinaryIO) -> str:
    """Identifies a tokenizer.json, whatever has become of its line ends."""
    from hashlib import sha256

    return sha256(read_text(file).strip().encode()).hexdigest()


def recorded_digest(file: BinaryIO) -> str | None:
    """The digest that a tokkit.json has recorded, if any."""
    pattern = rf'"{KEY}"\s*:\s*"([0-9a-f]{{64}})"'
    found = re.search(pattern, head(file)) or re.search(pattern, read_text(file))
    return found[1] if found else None
