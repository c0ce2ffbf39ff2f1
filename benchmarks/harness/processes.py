"""Starting a fresh process, pinned to its cores, in the environment that has the tool."""

import json
import os
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from harness.tools import APART

TIMEOUT_SECONDS = 120


class Failure(Exception):
    """The process gave no result. The message is its last exception, or its status."""


@dataclass(frozen=True)
class Job:
    """One process: a tool, its file, and the tasks of worker.py as (task, row, input)."""

    tool: str
    file: Path
    tasks: tuple = ()
    """With none, start-up is measured."""
    threads: int = 1
    pilot: bool = False

    def run(self, peers_python):
        arguments = ["harness.worker", json.dumps(vars(self), default=str)]
        if not self.tasks:
            arguments = ["harness.startup", self.tool, self.file]
        python = peers_python if self.tool in APART else sys.executable
        # The last cores, since the first serves most interrupts.
        cores = sorted(os.sched_getaffinity(0))[-self.threads :]
        try:
            done = subprocess.run(
                [python, "-P", "-m", *arguments],
                env=self._environment(),
                preexec_fn=lambda: os.sched_setaffinity(0, cores),
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                timeout=TIMEOUT_SECONDS,
            )
        except subprocess.TimeoutExpired:
            raise Failure(f"no result in {TIMEOUT_SECONDS} s") from None
        if done.returncode:
            errors = re.findall(r"^[\w.]+(?:Error|Exception)\b.*", done.stderr, re.MULTILINE)
            raise Failure(errors[-1] if errors else f"status {done.returncode}")
        return json.loads(done.stdout.splitlines()[-1])

    def _environment(self):
        return os.environ | {
            "PYTHONPATH": str(Path(__file__).parents[1]),
            "PYTHONDONTWRITEBYTECODE": "",
            "OPENBLAS_NUM_THREADS": "1",
            "RAYON_NUM_THREADS": str(self.threads),
            "FASTOKENS_BPE_THREADS": str(self.threads),
            "TOKENIZERS_PARALLELISM": str(self.threads > 1).lower(),
            "TOKIE_NO_COMPILED_CACHE": "1",
        }
