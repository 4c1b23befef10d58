"""dev.json: how to reach a running dev stack. Client commands read it, so it imports nothing heavy."""

import json
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Self

from foureyes.errors import InvalidInput, NotFound
from foureyes_local.private_files import replacing

NAME = "dev.json"
DEFAULT_FOLDER = Path(".foureyes")


@dataclass(frozen=True)
class DevFile:
    address: str
    console_url: str | None
    bank_url: str | None
    database_url: str
    witness_key: str
    tokens: dict[str, str]
    pids: dict[str, int]
    api_url: str | None = None
    """A stack of an earlier release has none."""
    mcp_url: str | None = None
    """Only where the package `mcp` is installed."""
    trust_file: str | None = None
    signing_keys: dict[str, str] = field(default_factory=dict)
    """Where its tenants require signatures, the file of each identity that decides."""

    def write(self, folder: Path) -> None:
        with replacing(folder / NAME) as file:
            json.dump(asdict(self), file, indent=2)
            file.write("\n")

    @classmethod
    def read(cls, folder: Path) -> Self:
        try:
            content = json.loads((folder / NAME).read_bytes())
            return cls(**{it.name: content[it.name] for it in fields(cls) if it.name in content})
        except (FileNotFoundError, NotADirectoryError):
            raise NotFound(
                f"No dev stack is running in {folder}: it has no {NAME}. "
                "Start `foureyes dev`, or correct --dir."
            ) from None
        except (ValueError, KeyError, TypeError):
            raise InvalidInput(f"{folder / NAME} is damaged. Start `foureyes dev` again.") from None


def nearest_folder() -> Path:
    """The default folder, here or in the nearest parent that has one."""
    here = Path.cwd()
    candidates = (parent / DEFAULT_FOLDER for parent in (here, *here.parents))
    return next((folder for folder in candidates if folder.is_dir()), DEFAULT_FOLDER)
