"""Turns a text file's bytes into text."""

from typing import Literal

from foureyes import StepFailed

CodePage = Literal[
    "cp874", "cp932", "cp936", "cp949", "cp950", "cp1250", "cp1251", "cp1252",
    "cp1253", "cp1254", "cp1255", "cp1256", "cp1257", "cp1258", "mac-roman",
]  # fmt: skip

_OTHER = """submit it again with its code page, as in --input '{"code_page": "cp1250"}'"""


def decode(name: str, data: bytes, code_page: CodePage, notes: list[str]) -> str:
    """As its byte-order mark says, or as UTF-8, or else in the code page, which is noted."""
    from bs4 import UnicodeDammit  # Slow to import, and most workers never need it.

    decoded = UnicodeDammit(data, user_encodings=["utf-8", code_page])
    text, encoding = decoded.unicode_markup, decoded.original_encoding or "utf-8"
    asked_for = encoding == code_page or encoding.startswith("utf")
    if text is None or "\0" in text or decoded.contains_replacement_characters or not asked_for:
        raise StepFailed(
            f"{name} is not xlsx, or text in UTF-8, UTF-16 or {code_page}. "
            f"Save it as one of those, or {_OTHER}."
        )
    if encoding == code_page:
        notes.append(f"{name}: not Unicode, so it was read as {code_page}. If names look wrong, {_OTHER}.")
    return text
