"""A form with a file of rows: what it shows, what it sent, and its return after an error."""

import io
import mimetypes
import re
import uuid
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any, BinaryIO

from fastapi import Depends
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel
from starlette.datastructures import UploadFile
from starlette.requests import Request
from starlette.responses import Response

from app import tables
from app.costs import spend
from app.errors import InvalidError, ServiceError, TooLargeError, UnavailableError
from app.store.files import disk_errors
from app.store.registry import LoadedModel
from app.usecases import inputs
from app.usecases.inputs import Input
from app.web import problems
from app.web.context import Context, Current
from app.web.pages.render import page, redirect
from app.web.pages.storage import PageFiles, Part
from gmm import GMMError
from gmm.options import StrictModel

EXPECTED_ERRORS = (ServiceError, GMMError)
_MOST_OPTIONS = 100
_NO_TABLE = re.compile(r"(image|audio|video)/.*|application/pdf")


class FormState(BaseModel):
    """What a form holds. A browser never refills a file's field, so the file is kept here."""

    typed: dict[str, str] = {}  # each field's text
    filename: str = ""
    file_id: str = ""  # in `PageFiles`, if the file is kept
    error: str = ""

    def is_shown(self, option: Input) -> bool:
        """Whether the option was filled in, or the error names it."""
        return option.name in self.typed or option.name in re.findall(r"\w+", self.error)


@dataclass
class Submission:
    """A form as it was sent."""

    request: Request
    state: FormState
    roles: list[str]  # "option=column", from a preview's table
    storage: PageFiles
    file: BinaryIO | None  # None if no new one was chosen

    @property
    def media_type(self) -> str:
        from gmm_client.bodies import media_type_of  # loads httpx, which scoring does without

        return media_type_of(self.state.filename)

    def options(self, *models: type[StrictModel], but: Iterable[str] = ()) -> dict[str, Any]:
        typed = [item for item in self.state.typed.items() if item[0] not in but]
        return inputs.parse(typed, tables.TableOptions, *models)

    def open(self) -> BinaryIO:
        """The file that was chosen now, or else the one that was kept."""
        file_id, self.state.file_id = self.state.file_id, ""  # a refused file is not kept
        if not (self.file or file_id):
            raise InvalidError("Choose a file of rows.")
        file = self.file or io.BytesIO(self.storage.read(file_id, "rows"))
        self.file = None
        if _NO_TABLE.fullmatch(kind := mimetypes.guess_type(self.state.filename)[0] or ""):
            raise InvalidError(f"this is no table, but a file of the type {kind}")
        if not file.seek(0, io.SEEK_END):
            raise InvalidError("the file is empty")
        file.seek(0)
        self.file, self.state.file_id = file, file_id
        return file

    def upload(self, options: dict[str, Any], limits: tables.Limits) -> tables.Upload:
        file = self.open()
        if (size := file.seek(0, io.SEEK_END)) > limits.max_bytes:
            raise TooLargeError(f"This form takes a file of at most {limits.max_bytes:,} bytes.")
        spend(size)
        file.seek(0)
        return tables.read(file.read(), self.media_type, "", options, limits)

    def save(self) -> FormState:
        """Keep the file, so that the form can be shown again without asking for it."""
        if self.file and not self.state.file_id:
            with suppress(UnavailableError):  # then it does ask
                self.file.seek(0)
                self.storage.write(id := uuid.uuid4().hex, "rows", self.file)
                self.state.file_id = id
        return self.state

    async def show_again(self, template: str, error: Exception, **values: Any) -> Response:
        self.state.error = str(error)
        status, state = problems.describe(error).status, await run_in_threadpool(self.save)
        return page(self.request, template, status, form=state, **values)

    async def run(
        self, context: Context, ref: str, work: "Work", template: str, results_path: str
    ) -> Response:
        """Keep what `work` returns and redirect to it, or show `template` again with the error."""
        model, id = await context.plane.model(ref), uuid.uuid4().hex
        try:
            results = await context.plane.run(
                self.request, model.name, lambda: work(context, model, self)
            )
            for part, content in results.items():
                await run_in_threadpool(self.storage.write, id, part, io.BytesIO(content))
        except EXPECTED_ERRORS as error:
            return await self.show_again(template, error, model=model)
        return redirect(self.request, f"{results_path}/{id}")


Work = Callable[[Context, LoadedModel, Submission], Mapping[Part, bytes]]


def _storage(context: Current) -> PageFiles:
    return PageFiles(context.service.store.files)


Storage = Annotated[PageFiles, Depends(_storage)]


async def _receive(
    request: Request, context: Current, storage: Storage
) -> AsyncIterator[Submission]:
    most_fields = context.settings.max_columns + _MOST_OPTIONS
    with disk_errors():  # a large file is spooled to the temporary folder
        form = await request.form(max_files=1, max_fields=most_fields)
    try:
        texts = [(name, x) for name, x in form.multi_items() if isinstance(x, str) and x]
        # A delimiter may be a blank.
        typed = {name: text.strip() or text for name, text in texts if name != "role"}
        state = FormState(filename=typed.pop("filename", ""), file_id=typed.pop("file_id", ""))
        state.typed, file = typed, None
        if isinstance(chosen := form.get("file"), UploadFile) and chosen.filename:
            state.filename, state.file_id, file = chosen.filename, "", chosen.file
        roles = [text for name, text in texts if name == "role"]
        yield Submission(request, state, roles, storage, file)
    finally:
        await form.close()


Submitted = Annotated[Submission, Depends(_receive)]
