"""Wording that every surface shares."""


def counted(count: int, noun: str) -> str:
    """Such as `1 step` or `1,200 steps`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
