"""Posts notices to one endpoint, and decides when to try again."""

import asyncio
import random
import ssl
import time
from dataclasses import dataclass
from http import HTTPStatus

import httpx

from foureyes.net.outbound import retry_after
from foureyes.net.transport import is_loopback
from foureyes.telemetry.logs import get_logger
from foureyes_workers.notifier.endpoints import Endpoint
from foureyes_workers.notifier.notices import Notice
from foureyes_workers.notifier.signing import signed_headers

_PASSING = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_EARLY, HTTPStatus.TOO_MANY_REQUESTS)

log = get_logger()


@dataclass(frozen=True)
class Pace:
    """In seconds."""

    poll: float = 0.5
    timeout: float = 15
    backoff: tuple[float, ...] = (2, 4, 8, 16, 32, 64, 128)
    resend: float = 3600


class Poster:
    def __init__(self, endpoint: Endpoint, pace: Pace) -> None:
        self.endpoint, self._pace = endpoint, pace
        self.is_gone = False
        self._quiet_until = 0.0
        self._http = httpx.AsyncClient(
            verify=ssl.create_default_context(),
            trust_env=not is_loopback(endpoint.url.host),
            follow_redirects=False,
            timeout=None,  # httpx's own is for each read, so a trickle would never end
            limits=httpx.Limits(max_connections=None),
        )

    async def aclose(self) -> None:
        await self._http.aclose()

    async def deliver(self, notice: Notice, *, retry: bool = True) -> bool:
        """Whether the endpoint took it."""
        for wait in (0, *self._pace.backoff) if retry else (0,):
            await asyncio.sleep(wait * random.uniform(0.5, 1))
            while (quiet := self._quiet_until - time.monotonic()) > 0:
                await asyncio.sleep(quiet)
            if self.is_gone:
                break
            try:
                answer = await self._post(notice)
            except (httpx.HTTPError, httpx.InvalidURL, OSError, ValueError) as error:
                log.warning("notice.failed", notice=notice.id, error=type(error).__name__)
                continue
            if answer.is_success:
                log.info("notice.delivered", notice=notice.id)
                return True
            log.warning("notice.failed", notice=notice.id, status=answer.status_code)
            quiet = retry_after(answer.headers.get("retry-after", ""), time.time())
            self._quiet_until = max(self._quiet_until, time.monotonic() + quiet)
            if answer.status_code == HTTPStatus.GONE:
                self.is_gone = True
                log.error("endpoint.gone")
            if not (answer.is_server_error or answer.status_code in _PASSING):
                break
        return False

    async def _post(self, notice: Notice) -> httpx.Response:
        """The answer's body is never read."""
        headers = signed_headers(self.endpoint.secrets, notice.id, int(time.time()), notice.body)
        headers |= {"content-type": "application/json", "user-agent": "foureyes-notifier"}
        request = self._http.stream("POST", self.endpoint.url, content=notice.body, headers=headers)
        async with asyncio.timeout(self._pace.timeout), request as answer:
            return answer
