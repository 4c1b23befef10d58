"""Makes other people's text safe to show: nothing in it can move the cursor, reorder a line or hide."""

import unicodedata


def escape(text: str) -> str:
    """Control, bidirectional and invisible characters become their escapes, such as `\\u202e`."""
    if text.isprintable():
        return text
    return "".join(
        character
        if character.isprintable() or unicodedata.category(character) == "Zs"
        else character.encode("unicode_escape").decode("ascii")
        for character in text
    )


def escape_strictly(text: str) -> str:
    """So does every space but the plain one, for places where two names must not look alike."""
    return text if text.isprintable() else "".join(it if it.isprintable() else ascii(it)[1:-1] for it in text)
