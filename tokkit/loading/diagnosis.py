"""Says what a file is when it is not what was wanted, and what to do about it."""

import re
from typing import BinaryIO

from tokkit.formats.text import head

_NOT_THE_TOKENIZER = "Load the model's folder, or the tokenizer file in it."

# What a failed download leaves behind, under any name.
_FAILED_DOWNLOADS = {
    r"\s*\Z": "the file is empty. Download it again.",
    r"version https://git-lfs": (
        "this is a Git LFS pointer, not the file itself. Run `git lfs pull`, or load by Hub id."
    ),
    r"(?is)\s*(<!--.*?-->\s*)?<(!doctype html|html|head|body|\?xml)": (
        "this is a web page, not the file itself. Download the raw file (on the Hub, a link "
        "with /resolve/ and not /blob/), or load by Hub id."
    ),
    r'\s*(Entry not found|Repository not found|Invalid username or|Access to model|\{"error":\s*")': (
        "this is a server's error message, not the file itself. Check the address and your "
        "access, and download it again."
    ),
    r"\0+\Z": "the file begins with nothing but zeros, as after a failed download. Fetch it again.",
}
_OTHER_FILES = {
    r"(?s)PK\x03\x04|\x1f\ufffd\x08|BZh\d1AY|\ufffd7zXZ|\(\ufffd/\ufffd|.{257}ustar": (
        "this is an archive, or a PyTorch checkpoint. Unpack it and load the tokenizer file."
    ),
    r"\ufffd[\x02-\x05]": f"this is a pickle, which tokkit never runs. {_NOT_THE_TOKENIZER}",
    r'(?s).{1,6}\0\0\{"': f"these are weights in safetensors format. {_NOT_THE_TOKENIZER}",
    r"lmgg|fmgg|tjgg": "this is a GGML file, from before GGUF. Load the model's tokenizer.json.",
    r"#version": "these are a BPE's merges alone. Load the vocab.json beside them.",
    r'(?s)\s*\{.*"(tokenizer_class|model_type|model_max_length|[be]os_token(_id)?|unk_token)"': (
        f"these are a model's settings, without a vocabulary. {_NOT_THE_TOKENIZER}"
    ),
}


def failed_download(file: BinaryIO) -> str | None:
    return _look_up(file, _FAILED_DOWNLOADS)


def unknown_file(file: BinaryIO, formats: list[str]) -> str:
    return _look_up(file, _FAILED_DOWNLOADS | _OTHER_FILES) or (
        f"not a tokenizer in any known format ({', '.join(formats)}). If it is damaged, download "
        "it again. Otherwise install a plugin for its format."
    )


def _look_up(file: BinaryIO, causes: dict[str, str]) -> str | None:
    file.seek(0)
    text = head(file)
    return next((cause for pattern, cause in causes.items() if re.match(pattern, text)), None)
