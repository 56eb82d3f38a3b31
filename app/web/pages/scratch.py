"""What the pages keep between two requests: a form's file and entries, and results.

It lies among the store's uploads, where every replica finds it. As no job owns it, the sweep
removes it after an hour.
"""

import re
import shutil
from dataclasses import dataclass
from typing import BinaryIO, Literal

from app.errors import NotFoundError
from app.store.files import INCOMING, Files

Kind = Literal["rows", "entries", "flagged", "scores", "evaluation"]


@dataclass(frozen=True)
class Scratch:
    files: Files

    def write(self, id: str, kind: Kind, content: BinaryIO) -> None:
        with self.files.temporary() as path:
            with path.open("wb") as file:
                shutil.copyfileobj(content, file)
            self.files.move_in(path, _key(id, kind))

    def read(self, id: str, kind: Kind) -> bytes:
        try:
            return self.files.read(_key(id, kind))
        except KeyError:
            raise NotFoundError(
                "Files and results are kept for an hour, which has passed. Choose the file again."
            ) from None


def _key(id: str, kind: Kind) -> str:
    if not re.fullmatch("[0-9a-f]{32}", id):
        raise KeyError(id)
    return f"{INCOMING}/page-{id}.{kind}"
