"""What is checked and rearranged in a command line before it is parsed."""

from collections.abc import Collection, Sequence

from foureyes.errors import FoureyesError

_COMMON_WORDS = {"--json": 1, "--as": 2, "--dir": 2, "--address": 2, "--tenant": 2}


class WrongUsage(FoureyesError):
    """The command line itself is wrong."""


def check_text(arguments: Sequence[str]) -> None:
    for number, argument in enumerate(arguments, 1):
        try:
            argument.encode()
        except UnicodeEncodeError:
            raise WrongUsage(
                f"Argument {number} is not valid UTF-8 text. Check the encoding of where it came from."
            ) from None


def command_first(arguments: Sequence[str], groups: Collection[str]) -> list[str]:
    """Move common options from before the command's name to after it, where the command declares them."""
    rest = list(arguments)
    names: list[str] = []
    common: list[str] = []
    while rest and (not names or (len(names) == 1 and names[0] in groups)):
        option, equals, _ = rest[0].partition("=")
        if option in _COMMON_WORDS:
            words = 1 if equals else _COMMON_WORDS[option]
            common, rest = common + rest[:words], rest[words:]
        elif option.startswith("-"):
            return names + rest + common
        else:
            names.append(rest.pop(0))
    if not names:
        raise WrongUsage("There is no command. See `foureyes --help`.")
    return names + common + rest
