"""tokkit as the tokenizer of llama-cpp-python."""

from tokkit_adapters.llama_cpp.host import require_host

require_host()

from tokkit_adapters.llama_cpp.llama import TokkitLlama  # noqa: E402
from tokkit_adapters.llama_cpp.tokenizer import TokkitLlamaTokenizer  # noqa: E402

__all__ = ["TokkitLlama", "TokkitLlamaTokenizer"]
