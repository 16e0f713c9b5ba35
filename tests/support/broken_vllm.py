"""Make the tutorial's repository: the installed vLLM, with a history in which one commit breaks it.

python -m tests.support.broken_vllm FOLDER
"""

import sys
from pathlib import Path

from tests.support.real import commit_vllm, copy_engine, installed_python
from tests.support.repos import Repo

COMMITS, CULPRIT = 8, 5
# A request with `bad_words` that moves into a finished request's row now raises a KeyError.
BUG = (
    "vllm/v1/worker/gpu_input_batch.py",
    "self.bad_words_token_ids[empty_index] = bad_words_token_ids",
    "self.bad_words_token_ids[empty_index][:] = bad_words_token_ids",
)


def make_repository(folder):
    python = installed_python()
    repo = Repo(copy_engine(python, folder))
    # As in a built checkout, git tracks the sources and ignores what the build adds.
    (folder / ".gitignore").write_text("*\n!*/\n!*.py\n!.gitignore\n")
    repo.git("config", "user.name", "Tutorial")
    repo.git("config", "user.email", "tutorial@example.com")
    repo.git("tag", "yesterday", commit_vllm(python, repo, 1 + COMMITS, {CULPRIT: BUG})[0])


if __name__ == "__main__":
    if len(sys.argv) != 2 or Path(sys.argv[1]).exists():
        sys.exit("give one folder, which does not exist yet")
    make_repository(Path(sys.argv[1]).absolute())
    print(f"{sys.argv[1]} is vLLM, with {COMMITS} commits since the tag `yesterday`.")
