"""The file server."""

from . import _native
from ._options import Path


class FileServer:
    """Gives an env's files names under `askbus://ENV/files`. Without a `name`, the last part of the path is one."""

    def __init__(self, native: _native.FileServer) -> None:
        self._native = native

    def add_file(self, path: Path, name: str | None = None) -> str:
        """Returns its URI."""
        return self._native.add_file(path, name)

    def add_directory(self, path: Path, name: str | None = None) -> str:
        """Serves the regular files beneath it, as they are when they are asked for."""
        return self._native.add_directory(path, name)

    def accept_uploads(self, path: Path, name: str | None = None, *, quota: int | None = None,
                       max_files: int | None = None, allow_overwrite: bool = False) -> str:
        """Lets others write into it. To let them read too, call add_directory() as well."""
        return self._native.accept_uploads(path, name, quota, max_files, allow_overwrite)

    def set_max_transfers(self, count: int) -> None:
        self._native.set_max_transfers(count)


def file_uri(directory_uri: str, relative_path: Path) -> str:
    """The URI of a file in a served directory, with the bytes that a URI cannot hold written as `%XX`."""
    return _native.file_uri(directory_uri, relative_path)
