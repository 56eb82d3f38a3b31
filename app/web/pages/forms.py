"""A form with a file of rows: what it shows, what it sent, and its return after a mistake."""

import io
import mimetypes
import re
import uuid
from collections.abc import AsyncIterator, Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any, BinaryIO

from fastapi import Depends
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel
from starlette.datastructures import UploadFile
from starlette.requests import Request

from app import tables
from app.costs import spend
from app.errors import InvalidError, ServiceError, TooLargeError, UnavailableError
from app.store.files import disk_errors
from app.usecases import inputs
from app.usecases.inputs import Input
from app.web.context import Current
from app.web.pages.scratch import Scratch
from gmm import GMMError
from gmm.options import StrictModel

MISTAKES = (ServiceError, GMMError)
_MOST_OPTIONS = 100
_NO_TABLE = re.compile(r"(image|audio|video)/.*|application/pdf")


class Entries(BaseModel):
    """What a form holds. A browser never refills a file's field, so the file is kept here."""

    typed: dict[str, str] = {}
    filename: str = ""
    kept: str = ""  # the id of the file in `Scratch`
    error: str = ""

    def stands_out(self, option: Input) -> bool:
        """Whether the option was filled in, or the error names it."""
        return option.name in self.typed or option.name in re.findall(r"\w+", self.error)


@dataclass
class Submission:
    entries: Entries
    roles: list[str]  # "option=column", from a preview's table
    scratch: Scratch
    file: BinaryIO | None  # None if no new one was chosen

    @property
    def media_type(self) -> str:
        return tables.media_type_of(self.entries.filename)

    def options(self, *models: type[StrictModel], but: Iterable[str] = ()) -> dict[str, Any]:
        typed = [item for item in self.entries.typed.items() if item[0] not in but]
        return inputs.parse(typed, tables.TableOptions, *models)

    def open(self) -> BinaryIO:
        """The file that was chosen now, or else the one that was kept."""
        kept, self.entries.kept = self.entries.kept, ""  # until it proves worth keeping
        if not (self.file or kept):
            raise InvalidError("Choose a file of rows.")
        file = self.file or io.BytesIO(self.scratch.read(kept, "rows"))
        self.file = None
        if _NO_TABLE.fullmatch(kind := mimetypes.guess_type(self.entries.filename)[0] or ""):
            raise InvalidError(f"this is no table, but a file of the type {kind}")
        if not file.seek(0, io.SEEK_END):
            raise InvalidError("the file is empty")
        file.seek(0)
        self.file, self.entries.kept = file, kept
        return file

    def upload(self, options: dict[str, Any], limits: tables.Limits) -> tables.Upload:
        file = self.open()
        if (size := file.seek(0, io.SEEK_END)) > limits.max_bytes:
            raise TooLargeError(f"This form takes a file of at most {limits.max_bytes:,} bytes.")
        spend(size)
        file.seek(0)
        return tables.read(file.read(), self.media_type, "", options, limits)

    def keep(self) -> Entries:
        """The entries, for a form that needs no file to be chosen again."""
        if self.file and not self.entries.kept:
            with suppress(UnavailableError):  # then it does need one
                self.file.seek(0)
                self.scratch.write(id := uuid.uuid4().hex, "rows", self.file)
                self.entries.kept = id
        return self.entries

    async def refused(self, error: Exception) -> Entries:
        self.entries.error = str(error)
        return await run_in_threadpool(self.keep)


def _scratch(context: Current) -> Scratch:
    return Scratch(context.service.store.files)


Kept = Annotated[Scratch, Depends(_scratch)]


async def _receive(request: Request, context: Current, scratch: Kept) -> AsyncIterator[Submission]:
    most_fields = context.settings.max_columns + _MOST_OPTIONS
    with disk_errors():  # a large file is spooled to the temporary folder
        form = await request.form(max_files=1, max_fields=most_fields)
    try:
        texts = [(name, x) for name, x in form.multi_items() if isinstance(x, str) and x]
        # A delimiter may be a blank.
        typed = {name: text.strip() or text for name, text in texts if name != "role"}
        entries = Entries(filename=typed.pop("filename", ""), kept=typed.pop("kept", ""))
        entries.typed, file = typed, None
        if isinstance(chosen := form.get("file"), UploadFile) and chosen.filename:
            entries.filename, entries.kept, file = chosen.filename, "", chosen.file
        yield Submission(entries, [text for name, text in texts if name == "role"], scratch, file)
    finally:
        await form.close()


Submitted = Annotated[Submission, Depends(_receive)]
