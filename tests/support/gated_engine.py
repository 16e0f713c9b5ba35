"""The scripted engine, with the small faults that the gates look for.

It reads them from `faults.json` in its folder, so that a commit can carry them.
"""

import json
import re
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent))
import scripted_engine

FILE = Path("faults.json")
FAULTS = json.loads(FILE.read_text()) if FILE.exists() else {}


class Engine(scripted_engine.Engine):
    def text_for(self, prompt):
        asked = re.findall(r"What is (\d+) plus", prompt)
        if asked and int(asked[-1]) in FAULTS.get("wrong", []):
            return " I make it 0.\n#### 0"
        return f" Add them.\n#### {int(asked[-1]) + 7}" if asked else super().text_for(prompt)

    def logprobs_for(self, prompt):
        """`jitter` moves the tokens up and down in turn, which leaves the mean where it was."""
        found = super().logprobs_for(prompt)
        for index, token in enumerate(found["tokens"][1:], 1):
            change = FAULTS.get("jitter", 0) * (-1) ** index + FAULTS.get("shift", {}).get(token, 0)
            found["token_logprobs"][index] += change
        if FAULTS.get("other_tokens"):
            found["tokens"] = [token.upper() for token in found["tokens"]]
        return found


class Handler(scripted_engine.Handler):
    def complete(self, body):
        if "refusal" in FAULTS:
            return self.reply({"error": {"message": FAULTS["refusal"]}}, 400)
        if "prompt" in body and body.get("stream"):
            return self.stream(body)
        return super().complete(body)

    def stream(self, body):
        self.send_response(200)
        self.end_headers()
        is_cold = len(self.engine.salts) == 0 or body["cache_salt"] == self.engine.salts[0]
        self.engine.salts.append(body["cache_salt"])
        time.sleep(FAULTS.get("first_token", 0) + is_cold * FAULTS.get("cold", 0))
        tokens, ending = FAULTS.get("tokens", body["max_tokens"]), FAULTS.get("ending", "length")
        for index in range(tokens):
            time.sleep(FAULTS.get("step", 0) if index else 0)
            reason = ending if index == tokens - 1 else None
            self.send({"choices": [{"text": " word", "finish_reason": reason}]})
        if ending == "complaint":
            self.send({"error": {"message": "the engine core died"}})
        self.send({"choices": [], "usage": {"completion_tokens": tokens}})
        if ending != "cut":
            self.wfile.write(b"data: [DONE]\n\n")

    def send(self, event):
        self.wfile.write(f"data: {json.dumps(event)}\n\n".encode())


if __name__ == "__main__":
    Engine.salts = []
    Handler.disable_nagle_algorithm = True
    scripted_engine.main(Engine, Handler)
