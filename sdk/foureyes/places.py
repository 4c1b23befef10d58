"""A folder or an S3 bucket, whose files are made, read and removed, and never changed. Every call blocks."""

import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple, Protocol

from foureyes.errors import InvalidInput, Unavailable

_PATIENCE = timedelta(seconds=10)


class Stored(NamedTuple):
    name: str
    at: datetime
    """When it was written, by the place's own account."""


class Place(Protocol):
    """Names have `/` between their parts. A place that fails raises `Unavailable`."""

    def create(self, name: str, data: bytes) -> bool:
        """Whole and durably, or not at all. False if the name is taken, and then nothing has changed."""

    def read(self, name: str, most: int) -> bytes:
        """Raises `InvalidInput` for a file of more than `most` bytes."""

    def remove(self, name: str) -> bool:
        """It need not exist. False if the place keeps an old version of it."""

    def files(self, folder: str) -> Iterator[Stored]:
        """In no order."""

    def is_locked(self, name: str) -> bool | None:
        """Whether object lock keeps this file. `None` where there is no telling."""


def open_place(location: str | os.PathLike[str], *, is_private: bool = False, use: str = "") -> Place:
    """Of a folder's path, or of `s3://BUCKET/PREFIX`. It touches neither yet.

    A private folder's files can be read only by their owner and their group. `use` is a sentence that ends
    its errors, for readers who do not know what the place is.
    """
    text = os.fspath(location)
    if match := re.fullmatch(r"s3://([a-z0-9][a-z0-9.-]+)((?:/[\w=-][\w.=-]*)*)/?", text):
        return _Bucket(match[1], match[2].lstrip("/"), use)
    if not text or "://" in text:
        raise InvalidInput("A place is the path of a folder, or s3://BUCKET/PREFIX.")
    return _Folder(Path(text).absolute(), is_private, use)


class _Folder:
    """It must exist, or a volume that was not mounted would go unnoticed."""

    def __init__(self, path: Path, is_private: bool, use: str) -> None:
        self._use = use
        self._path, self._mode = path, 0o440 if is_private else 0o444
        self._drafts = ".drafts" if is_private else "."
        """Apart where files are removed, so that those of a killed writer are soon found."""

    def __str__(self) -> str:
        return str(self._path)

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            if not self._path.is_dir():
                raise Unavailable(f"{self} is not a folder. {self._use}".rstrip())
            yield
        except OSError as error:
            raise Unavailable(
                f"The folder {self} cannot be used: {error.strerror}. {self._use}".rstrip()
            ) from None

    def create(self, name: str, data: bytes) -> bool:
        path = self._path / name
        with self._reaching():
            (drafts := path.parent / self._drafts).mkdir(parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile(dir=drafts, prefix=f".{path.name}.") as draft:
                draft.write(data)
                draft.flush()
                os.fchmod(draft.fileno(), self._mode)
                os.fsync(draft.fileno())
                try:
                    os.link(draft.name, path)  # a rename would replace what is there
                except FileExistsError:
                    return False
            self._sync(name)
        return True

    def _sync(self, name: str) -> None:
        for folder in Path(name).parents:
            descriptor = os.open(self._path / folder, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)

    def remove(self, name: str) -> bool:
        """With any part of it that a killed writer left."""
        path = self._path / name
        with self._reaching():
            if path.parent.is_dir():
                for it in [path, *(path.parent / self._drafts).glob(f".{path.name}.*")]:
                    it.unlink(missing_ok=True)
                self._sync(name)
        return True

    def read(self, name: str, most: int) -> bytes:
        with self._reaching(), open(self._path / name, "rb") as file:
            _check_size(name, os.fstat(file.fileno()).st_size, most)
            return file.read(most)

    def files(self, folder: str) -> Iterator[Stored]:
        with self._reaching():
            if (self._path / folder).exists():
                with os.scandir(self._path / folder) as entries:
                    for it in entries:
                        if not it.name.startswith(".") and it.is_file():
                            yield Stored(
                                f"{folder}/{it.name}", datetime.fromtimestamp(it.stat().st_mtime, UTC)
                            )

    def is_locked(self, name: str) -> None:
        return None


class _Bucket:
    """Its credentials, region and endpoint come from the usual AWS_* variables."""

    def __init__(self, bucket: str, prefix: str, use: str) -> None:
        from foureyes.net.outbound import receiver_url

        try:
            from obstore.store import S3Store
        except ImportError:
            raise InvalidInput("A bucket needs the extra `s3`: pip install 'foureyes[s3]'.") from None
        self._name, self._use = f"s3://{bucket}/{prefix}".rstrip("/"), use
        endpoint = os.environ.get("AWS_ENDPOINT_URL")
        is_plain = bool(endpoint and receiver_url(endpoint, "AWS_ENDPOINT_URL").scheme == "http")
        with self._reaching():
            self._store = S3Store(
                bucket,
                prefix=prefix or None,
                checksum_algorithm="SHA256",  # S3 refuses a write with no checksum where there is a lock
                client_options={"allow_http": is_plain, "timeout": _PATIENCE},
                retry_config={"max_retries": 2, "retry_timeout": _PATIENCE},
            )

    def __str__(self) -> str:
        return self._name

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        import httpx
        from obstore.exceptions import BaseError

        try:
            yield
        except (BaseError, OSError, httpx.TransportError) as error:
            cause = " ".join(str(error).partition("\n\n")[0].split())[:400]
            raise Unavailable(f"The bucket {self} cannot be used: {cause}. {self._use}".rstrip()) from None

    def create(self, name: str, data: bytes) -> bool:
        from obstore.exceptions import AlreadyExistsError

        with self._reaching():
            try:
                self._store.put(name, data, mode="create")
            except AlreadyExistsError:
                return False
        return True

    def read(self, name: str, most: int) -> bytes:
        with self._reaching():
            answer = self._store.get(name)
            _check_size(name, answer.meta["size"], most)
            return bytes(answer.bytes())

    def remove(self, name: str) -> bool:
        with self._reaching():
            try:
                version = self._store.head(name)["version"]
            except FileNotFoundError:
                return True
            self._store.delete(name)
        return version in (None, "null")

    def files(self, folder: str) -> Iterator[Stored]:
        with self._reaching():
            for page in self._store.list(folder, chunk_size=1_000):
                yield from (Stored(it["path"], it["last_modified"]) for it in page)

    def is_locked(self, name: str) -> bool:
        """obstore does not give the headers that say so. S3 sends them only with s3:GetObjectRetention."""
        import httpx
        import obstore

        with self._reaching():
            url = obstore.sign(self._store, "HEAD", name, timedelta(minutes=5))
            answer = httpx.head(url, timeout=_PATIENCE.total_seconds())
        if not answer.is_success:
            raise Unavailable(f"The bucket {self} answered {answer.status_code} when asked about its lock.")
        return "x-amz-object-lock-mode" in answer.headers


def _check_size(name: str, size: int, most: int) -> None:
    if size > most:
        raise InvalidInput(f"{name} is over {most:,} bytes.")
