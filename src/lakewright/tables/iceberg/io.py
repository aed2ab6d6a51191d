"""PyIceberg's file access through `Folder`: writes reach the disk, and one set of options serves every library."""

from __future__ import annotations

import io
from collections.abc import Mapping
from typing import cast

from pyiceberg.io import FileIO, InputFile, InputStream, OutputFile, OutputStream

from lakewright.storage import Folder

_OPTION = "lakewright.storage."
# What a catalog's properties, or the credentials that a REST catalog hands out, mean as storage options.
_CATALOG_OPTIONS = {
    "s3.endpoint": "aws_endpoint_url",
    "s3.region": "aws_region",
    "s3.access-key-id": "aws_access_key_id",
    "s3.secret-access-key": "aws_secret_access_key",
    "s3.session-token": "aws_session_token",
    "adls.account-name": "azure_storage_account_name",
    "adls.account-key": "azure_storage_account_key",
}


def io_properties(options: Mapping[str, str]) -> dict[str, str]:
    """The catalog properties that make PyIceberg use `FolderIO` with these storage options."""
    return {"py-io-impl": f"{__name__}.FolderIO"} | {_OPTION + key: value for key, value in options.items()}


def folder_at(location: str, properties: Mapping[str, str]) -> Folder:
    """Storage options, where there are any, stand in place of the catalog's: two sets of keys must not mix."""
    own = {key.removeprefix(_OPTION): value for key, value in properties.items() if key.startswith(_OPTION)}
    options = own or {option: properties[key] for key, option in _CATALOG_OPTIONS.items() if key in properties}
    return Folder.at(location, options)


class FolderIO(FileIO):
    def new_input(self, location: str) -> InputFile:
        return _File(location, self.properties)

    def new_output(self, location: str) -> OutputFile:
        return _File(location, self.properties)

    def delete(self, location: str | InputFile | OutputFile) -> None:
        file = _File(location if isinstance(location, str) else location.location, self.properties)
        file.folder.delete(file.name)


class _File(InputFile, OutputFile):
    def __init__(self, location: str, properties: Mapping[str, str]) -> None:
        super().__init__(location)
        parent, _, self.name = location.rpartition("/")
        self.folder = folder_at(parent, properties)

    def __len__(self) -> int:
        if (found := self.folder.stat(self.name)) is None:
            raise FileNotFoundError(self.location)
        return found.size

    def exists(self) -> bool:
        return self.folder.stat(self.name) is not None

    def open(self, seekable: bool = True) -> InputStream:
        return cast(InputStream, self.folder.open(self.name))

    def create(self, overwrite: bool = False) -> OutputStream:
        return _Upload(self)

    def to_input_file(self) -> InputFile:
        return self


class _Upload:
    """Metadata files are small and written a few bytes at a time, so each is stored at once when it is closed."""

    def __init__(self, file: _File) -> None:
        self._file = file
        self._buffer = io.BytesIO()

    def write(self, b: bytes) -> int:
        return self._buffer.write(b)

    def tell(self) -> int:
        return self._buffer.tell()

    def close(self) -> None:
        self._file.folder.write(self._file.name, self._buffer.getvalue())

    def __enter__(self) -> _Upload:
        return self

    def __exit__(self, exctype: object, excinst: object, exctb: object) -> None:
        if exctype is None:
            self.close()
