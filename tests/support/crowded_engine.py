"""The scripted engine, which crashes when two of GSM8K's sums are in it at the same time."""

import os
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent))
import scripted_engine

POISONS = ("is 13 plus", "is 15 plus")
LAST_WORDS = "RuntimeError: CUDA error: an illegal memory access was encountered"


class Handler(scripted_engine.Handler):
    running = []  # noqa: RUF012

    def complete(self, body):
        self.running.append(prompt := str(body.get("prompt")))
        if any(poison in prompt for poison in POISONS):
            time.sleep(0.25)  # long enough for the other to arrive on a busy host
        is_mended = Path("mended").exists()
        if all(any(p in each for each in self.running) for p in POISONS) and not is_mended:
            print(LAST_WORDS, flush=True)
            os._exit(1)
        self.running.remove(prompt)
        super().complete(body)


if __name__ == "__main__":
    scripted_engine.main(handler=Handler)
