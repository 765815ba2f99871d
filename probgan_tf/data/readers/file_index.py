"""One interface for listing and opening the files of a directory or a zip archive."""

import contextlib
import dataclasses
import io
import os
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO

from probgan_tf.errors import DataError
from probgan_tf.storage.run_directory import RunDirectory

MAX_ARCHIVE_BYTES = 2 * 10**12  # uncompressed
MAX_MEMBER_BYTES = 2 * 10**9
_SYSTEM_DIRECTORIES = (
    "__MACOSX",
    "@eaDir",
    "$RECYCLE.BIN",
    "System Volume Information",
    "lost+found",
)


@dataclasses.dataclass(frozen=True)
class FileIndex:
    """The files that are not hidden, named by their POSIX paths relative to the root."""

    signatures: dict[str, object]  # each changes when its file does
    open_file: Callable[[str], IO[bytes]]


@contextlib.contextmanager
def open_file_index(root: Path, is_single_file: bool) -> Iterator[FileIndex]:
    """Yields the index of the directory or zip archive `root`, or of just `root` if a single file.

    Raises:
        DataError: If the archive is corrupt or too large.
    """
    if root.is_dir():
        yield FileIndex(dict(_walk_directory(root)), lambda name: (root / name).open("rb"))
        return
    if is_single_file:
        yield FileIndex({root.name: _get_signature(root.stat())}, lambda _: root.open("rb"))
        return
    try:
        archive = zipfile.ZipFile(root)
    except zipfile.BadZipFile as error:
        raise DataError(f"{root} is not a valid zip archive ({error}). Copy it again.") from None
    with archive:
        yield _index_archive(archive, root)


def _walk_directory(root: Path) -> Iterator[tuple[str, object]]:
    """Yields each file's name and signature. Follows symlinks, but visits each directory once."""
    visited_paths = set()
    pending_directories = [(str(root), "")]
    while pending_directories:
        directory, prefix = pending_directories.pop()
        if (real_path := os.path.realpath(directory)) in visited_paths:
            continue
        visited_paths.add(real_path)
        # If a run directory is inside its dataset, the sample previews are not training data.
        run = RunDirectory(Path(directory))
        preview_names = {path.name for path in run.list_previews()} if run.has_run() else set()
        for entry in sorted(os.scandir(directory), key=lambda entry: entry.name, reverse=True):
            if _is_hidden(entry.name) or entry.name in preview_names:
                continue
            if entry.is_dir():
                pending_directories.append((entry.path, f"{prefix}{entry.name}/"))
            elif entry.is_file() or not os.path.exists(entry):
                # A broken symlink is listed, so that it is reported as unreadable.
                status = entry.stat(follow_symlinks=entry.is_file())
                yield prefix + entry.name, _get_signature(status)


def _get_signature(status: os.stat_result) -> object:
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name in _SYSTEM_DIRECTORIES


def check_archive_size(archive: zipfile.ZipFile, path: Path, max_member_bytes: int) -> None:
    """Raises DataError if the `archive` at `path`, or any member, is too large when uncompressed.

    It reads only the central directory: zipfile never extracts more than the sizes listed there.
    """
    sizes = [member.file_size for member in archive.infolist()]
    if sum(sizes) > MAX_ARCHIVE_BYTES or max(sizes, default=0) > max_member_bytes:
        raise DataError(
            f"{path.name} extracts to {sum(sizes):,} bytes, and its largest file to "
            f"{max(sizes):,}. The limits are {MAX_ARCHIVE_BYTES:,} and {max_member_bytes:,}. "
            "Extract it, and give the extracted path."
        )


def _index_archive(archive: zipfile.ZipFile, path: Path) -> FileIndex:
    check_archive_size(archive, path, MAX_MEMBER_BYTES)
    members = {}
    for member in archive.infolist():
        posix_name = member.filename.replace("\\", "/")  # some Windows tools write backslashes
        parts = [part for part in posix_name.split("/") if part not in ("", ".")]
        if parts and not posix_name.endswith("/") and not any(map(_is_hidden, parts)):
            members["/".join(parts)] = member
    return FileIndex(
        {name: (member.file_size, member.CRC) for name, member in members.items()},
        lambda name: io.BytesIO(archive.read(members[name])),
    )
