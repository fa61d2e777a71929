"""The runtime's enums and structs, read from NVIDIA's own header, and its error messages, from its own library."""

import ctypes
import re
from functools import cache
from typing import Any

from gpusim.programs import toolchain

_SCALARS: dict[str, Any] = {
    "char": ctypes.c_char,
    "int": ctypes.c_int,
    "unsigned int": ctypes.c_uint,
    "long": ctypes.c_long,
    "size_t": ctypes.c_size_t,
    "cudaUUID_t": ctypes.c_ubyte * 16,
}
_FIELD = re.compile(r"([\w ]+?)\s*(\*?)\s*\b(\w+)(?:\[(\d+)\])?\s*;")


@cache
def _driver_types() -> str:
    return (toolchain.toolkit() / "include" / "driver_types.h").read_text(encoding="utf-8", errors="replace")


def _body(keyword: str, name: str) -> str:
    found = re.search(
        rf"^{keyword} __device_builtin__ {name}\s*\{{(.*?)^\}}", _driver_types(), re.MULTILINE | re.DOTALL
    )
    assert found, name
    return re.sub(r"/\*.*?\*/|//[^\n]*", "", found[1], flags=re.DOTALL)


@cache
def enum(name: str) -> dict[str, int]:
    return {member: int(value, 0) for member, value in re.findall(r"(\w+)\s*=\s*(0x\w+|\d+)", _body("enum", name))}


def _restored_fields() -> list[str]:
    """The last field of cudaDeviceProp, and then those that our header puts back after it."""
    macro = (toolchain.OUR_HEADERS / "gpusim_old_properties.h").read_text(encoding="utf-8").partition("#define")[2]
    return re.findall(r"\w+", macro)[1:]


@cache
def structure(name: str) -> type[ctypes.Structure]:
    body = _body("struct", name)
    last, *restored = _restored_fields()
    body = body.replace(f"{last};", f"{last};" + "".join(f"int {field};" for field in restored))
    # Code that was compiled with NVIDIA's own header has a shorter struct, so the unused end is never written.
    body = re.sub(r"int\s+reserved\[\d+\];\s*\Z", "", body)
    fields = []
    for type, star, field, length in _FIELD.findall(body):
        scalar = ctypes.c_void_p if star else ctypes.c_int if "enum " in type else _SCALARS[type.strip()]
        fields.append((field, scalar * int(length) if length else scalar))
    return _new_structure(name, fields)


def _new_structure(name: str, fields: list[tuple[str, Any]]) -> type[ctypes.Structure]:
    return type(name, (ctypes.Structure,), {"_fields_": fields})


def packed(name: str, values: dict[str, Any]) -> bytes:
    """The bytes of a struct. Fields that are not given are zero."""
    return bytes(structure(name)(**{key: tuple(v) if isinstance(v, list) else v for key, v in values.items()}))


@cache
def error_text(function: str, code: int) -> bytes:
    """What `cudaGetErrorName` or `cudaGetErrorString` gives. Those need no GPU."""
    real = getattr(ctypes.CDLL(str(toolchain.toolkit() / "lib" / "libcudart.so.13")), function)
    real.restype = ctypes.c_char_p
    return bytes(real(code))
