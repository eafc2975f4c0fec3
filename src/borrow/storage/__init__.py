"""The saved model: one safetensors file, with no pickle."""

from borrow.storage.checks import check_data
from borrow.storage.file import (
    FORMAT,
    ModelFile,
    checksum_in,
    checksum_of,
    is_model_file,
    open_model_file,
    read_headers,
    write_model_file,
)

__all__ = [
    "FORMAT",
    "ModelFile",
    "check_data",
    "checksum_in",
    "checksum_of",
    "is_model_file",
    "open_model_file",
    "read_headers",
    "write_model_file",
]
