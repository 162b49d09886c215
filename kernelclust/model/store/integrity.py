"""Tells whether a model's archive is still as it was written. This guards against accidents, not forgery."""

import hashlib
import json
import os
import struct
import zipfile
from collections.abc import Mapping
from typing import IO, Any

SIGNATURE = b"PK\x03\x04"
_HEADER = struct.Struct("<4s2xH14xIH2x")  # a member's own: signature, flags, size unpacked, length of name
_SIZES_FOLLOW, _SIZE_IN_ZIP64 = 0x8, 0xFFFFFFFF
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)


def _agrees(member: zipfile.ZipInfo, file: IO[bytes], end: int) -> bool:
    if not 0 <= member.header_offset <= end - _HEADER.size - member.compress_size:
        return False
    file.seek(member.header_offset)
    signature, flags, size, name_length = _HEADER.unpack(file.read(_HEADER.size))
    name = file.read(name_length)
    if signature != SIGNATURE or (name.isascii() and name.decode() != member.orig_filename):
        return False
    if member.compress_type == zipfile.ZIP_STORED:
        return member.file_size == member.compress_size
    stated = not flags & _SIZES_FOLLOW and size != _SIZE_IN_ZIP64
    return member.compress_type in _METHODS and (not stated or size == member.file_size)


def check_directory(archive: zipfile.ZipFile, file: IO[bytes]) -> None:
    """No CRC covers the directory, where damage would pass for a foreign or an oversized file."""
    end = file.seek(0, os.SEEK_END)
    for member in archive.infolist():
        if not _agrees(member, file, end):
            raise zipfile.BadZipFile(f"its directory is wrong about {member.filename!r}")


def check_contents(archive: zipfile.ZipFile) -> None:
    """A CRC is compared only at a member's end, which the reader of a damaged array may never reach."""
    if name := archive.testzip():
        raise zipfile.BadZipFile(f"{name!r} fails its CRC")


def arrays(archive: zipfile.ZipFile) -> dict[str, int]:
    """The CRC of each array, by name."""
    members = (member for member in archive.infolist() if member.filename.startswith("arrays/"))
    return {member.filename: member.CRC for member in members if member.filename.endswith(".npy")}


def checksum(document: Mapping[str, Any], archive: zipfile.ZipFile) -> str:
    """Of the document's values, however they are laid out, and of the arrays that go with them."""
    values = {key: value for key, value in document.items() if key != "checksum"}
    return hashlib.sha256(json.dumps([values, arrays(archive)], sort_keys=True).encode()).hexdigest()


def check_unchanged(document: Mapping[str, Any], archive: zipfile.ZipFile) -> None:
    if document.get("checksum") != checksum(document, archive):
        raise ValueError("model.json or an array was edited after the model was saved")
