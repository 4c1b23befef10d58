"""Which files a run may refer to: those that came with its request, and those that its steps saved."""

from collections.abc import Mapping, Sequence

from foureyes.errors import InvalidInput
from foureyes.files import File
from foureyes_host.store.queries import Queries


async def check_uploaded(db: Queries, tenant: str, files: Sequence[File]) -> None:
    rows = await db.fetch("lock_files", tenant, _hashes(files))
    _check(files, {row["sha256"]: row["size"] for row in rows}, "has not been uploaded to this tenant")


async def check_in_run(db: Queries, tenant: str, run_id: str, files: Sequence[File]) -> None:
    rows = await db.fetch("files_of_run", tenant, run_id, _hashes(files))
    _check(files, {sha256: size for sha256, size, _ in rows}, "is not one of this run's")


async def use(db: Queries, tenant: str, run_id: str, files: Sequence[File], step: str = "") -> None:
    await db.execute("use_files", tenant, _hashes(files), run_id, step)


def _hashes(files: Sequence[File]) -> list[str]:
    return sorted({file.file_sha256 for file in files})


def _check(files: Sequence[File], sizes: Mapping[str, int], otherwise: str) -> None:
    for file in files:
        if sizes.get(file.file_sha256) != file.size:
            raise InvalidInput(f"The file {file.name[:70]!r}, with that hash and size, {otherwise}.")
