"""The value of a best model, noted beside its file for whichever worker is rank 0 next."""

import json
import os
from pathlib import Path


class BestNote:
    def __init__(self, model_file: str, monitor: str) -> None:
        self._path = Path(f"{model_file}.best.json")
        self._subject = {"version": 1, "job": os.getenv("TORCHELASTIC_RUN_ID"), "monitor": monitor}

    def read(self) -> float | None:
        """None unless this job has noted a value of this metric."""
        try:
            note = json.loads(self._path.read_bytes())
        except (FileNotFoundError, ValueError):
            return None
        return float(note["best"]) if self._subject.items() <= note.items() else None

    def write(self, best: float) -> None:
        draft = self._path.with_suffix(".new")
        draft.parent.mkdir(parents=True, exist_ok=True)
        draft.write_text(json.dumps({**self._subject, "best": best}))
        draft.replace(self._path)
