"""A form with a file of rows, in the terms of the REST routes."""

from collections.abc import AsyncIterator
from typing import Annotated, Any, NamedTuple

from fastapi import Depends
from starlette.datastructures import UploadFile
from starlette.requests import Request

from app import tables
from app.errors import InvalidError
from app.store.files import disk_errors


class FileForm(NamedTuple):
    file: UploadFile
    media_type: str
    fields: dict[str, str]  # those that were filled in

    def options(self) -> dict[str, Any]:
        return tables.query_options(self.fields.items())


async def _receive(request: Request) -> AsyncIterator[FileForm]:
    with disk_errors():  # a large file is spooled to the temporary folder
        form = await request.form(max_files=1, max_fields=64)
    try:
        file = form.get("file")
        if not (isinstance(file, UploadFile) and file.filename):
            raise InvalidError("Choose a file of rows.")
        texts = {name: value.strip() for name, value in form.items() if isinstance(value, str)}
        fields = {name: text for name, text in texts.items() if text}
        yield FileForm(file, tables.media_type_of(file.filename), fields)
    finally:
        await form.close()


Submitted = Annotated[FileForm, Depends(_receive)]
