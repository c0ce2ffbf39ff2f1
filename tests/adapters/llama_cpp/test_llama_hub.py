"""`from_pretrained`, through the real client, against a Hub of our own on loopback."""

import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from support import models, references

CLIENT = """
import sys
from tokkit_adapters.llama_cpp import TokkitLlama

llama = TokkitLlama.from_pretrained("acme/tiny", "*.gguf", tokenizer=sys.argv[1], verbose=False)
family = llama.tokenizer().tokkit_tokenizer.family
print(type(llama).__name__, family, llama.tokenize(b"Hello world"))
"""


class Hub(BaseHTTPRequestHandler):
    """Every repository holds one model."""

    def do_GET(self):
        body = model = models.tiny_gguf("llama-spm").read_bytes()
        if "/tree/" in self.path:
            entry = {"type": "file", "path": "tiny.gguf", "size": len(model), "oid": "0"}
            body = json.dumps([entry]).encode()
        elif self.path.startswith("/api/"):
            body = json.dumps({"id": "acme/tiny", "sha": "a" * 40}).encode()
        self.send_response(200)
        self.send_header("X-Repo-Commit", "a" * 40)
        self.send_header("ETag", "b" * 40)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, *arguments):
        pass


def test_from_pretrained_downloads_the_model_and_takes_a_tokenizer(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        environment = {name: text for name, text in os.environ.items() if name[:3] != "HF_"} | {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HOME": str(tmp_path),
            "no_proxy": "127.0.0.1",
        }
        command = [sys.executable, "-c", CLIENT, references.tokenizer_bin()]
        result = subprocess.run(command, env=environment, capture_output=True, text=True)
        server.shutdown()
    assert result.stdout == "TokkitLlama legacy-llama2c-binary [1, 15043, 3186]\n", result.stderr
