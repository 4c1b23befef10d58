"""The HTTP API's settings, from the environment."""

from pathlib import Path
from typing import Self

from pydantic import model_validator

from foureyes.net import transport, wire
from foureyes.net.environment import Settings


class ApiSettings(Settings):
    address: str = wire.DEFAULT_ADDRESS
    api_listen: str = "127.0.0.1:8082"
    tls_cert: Path | None = None
    tls_key: Path | None = None

    @model_validator(mode="after")
    def _is_safe(self) -> Self:
        transport.check_web_listener("The API", self.api_listen, self.tls_cert, self.tls_key)
        return self
