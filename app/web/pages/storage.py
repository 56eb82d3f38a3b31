"""What the pages keep between two requests: a form's file and state, and results.

It lies among the store's uploads, where every replica finds it. As no job owns it, the sweep
removes it after an hour.
"""

import re
import shutil
from dataclasses import dataclass
from typing import BinaryIO, Literal

from app.errors import NotFoundError
from app.store.files import INCOMING, Files

Part = Literal["rows", "form", "flagged", "scores", "evaluation"]


@dataclass(frozen=True)
class PageFiles:
    files: Files

    def write(self, id: str, part: Part, content: BinaryIO) -> None:
        with self.files.temporary() as path:
            with path.open("wb") as file:
                shutil.copyfileobj(content, file)
            self.files.move_in(path, _key(id, part))

    def read(self, id: str, part: Part) -> bytes:
        try:
            return self.files.read(_key(id, part))
        except KeyError:
            raise NotFoundError(
                "Files and results are kept for an hour, which has passed. Choose the file again."
            ) from None


def _key(id: str, part: Part) -> str:
    if not re.fullmatch("[0-9a-f]{32}", id):
        raise KeyError(id)
    return f"{INCOMING}/page-{id}.{part}"
