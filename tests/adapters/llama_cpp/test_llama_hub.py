"""`from_pretrained`, through the real client, against a Hub of our own on loopback."""

import subprocess
import sys

from support import hub, models, references

CLIENT = """
import sys
from tokkit_adapters.llama_cpp import TokkitLlama

llama = TokkitLlama.from_pretrained("acme/tiny", "*.gguf", tokenizer=sys.argv[1], verbose=False)
family = llama.tokenizer().tokkit_tokenizer.family
print(type(llama).__name__, family, llama.tokenize(b"Hello world"))
"""


def test_from_pretrained_downloads_the_model_and_takes_a_tokenizer(tmp_path):
    files = {"tiny.gguf": models.tiny_gguf("llama-spm").read_bytes()}
    with hub.serving({("acme/tiny", "main"): files}) as server:
        environment = hub.environment(tmp_path, server.server_port)
        command = [sys.executable, "-c", CLIENT, references.tokenizer_bin()]
        result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.stdout == "TokkitLlama legacy-llama2c-binary [1, 15043, 3186]\n", result.stderr
