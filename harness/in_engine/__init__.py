"""Files that run in the engine's Python. Each stands alone and imports nothing of Nightowl."""

from pathlib import Path

FOLDER = Path(__file__).parent
