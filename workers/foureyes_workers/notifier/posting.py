"""Posts or mails notices to one endpoint, and decides when to try again."""

import asyncio
import random
import smtplib
import ssl
import time
from dataclasses import dataclass
from http import HTTPStatus
from typing import Literal

import httpx

from foureyes.net.outbound import retry_after
from foureyes.net.transport import is_loopback
from foureyes.telemetry.logs import get_logger
from foureyes_workers.notifier.endpoints import Endpoint
from foureyes_workers.notifier.mail import Mail, is_passing, reply_code, send_mail
from foureyes_workers.notifier.notices import Notice
from foureyes_workers.notifier.signing import signed_headers

_PASSING = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_EARLY, HTTPStatus.TOO_MANY_REQUESTS)
_CLOSING = 421
"""A mail server that is going away may say so at any command."""

_Outcome = Literal["taken", "passing", "deferred", "permanent"]
"""`deferred` is a passing failure of one recipient, such as a full mailbox."""

log = get_logger()


@dataclass(frozen=True)
class Pace:
    """In seconds."""

    poll: float = 0.5
    timeout: float = 15
    backoff: tuple[float, ...] = (2, 4, 8, 16, 32, 64, 128)
    resend: float = 3600
    plan: float = 5
    """How long a notice waits for its plan, before it goes without."""


class Poster:
    def __init__(self, endpoint: Endpoint, pace: Pace) -> None:
        self.endpoint, self._pace = endpoint, pace
        self.is_gone = False
        self._quiet_until = 0.0
        self._stuck = set[str]()
        """Recipients deferred to the last attempt. They get one, so that the others do not wait each time."""
        self._trust = ssl.create_default_context()
        self._http = httpx.AsyncClient(
            verify=self._trust,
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
                return False
            mail = self.endpoint.mail
            outcome = await (self._try_mail(mail, notice) if mail else self._try_post(notice))
            if outcome == "taken":
                log.info("notice.delivered", notice=notice.id)
                self._stuck.discard(notice.to)
                return True
            if outcome == "permanent" or (outcome == "deferred" and notice.to in self._stuck):
                return False
        if outcome == "deferred":
            self._stuck.add(notice.to)
        return False

    async def _try_mail(self, mail: Mail, notice: Notice) -> _Outcome:
        try:
            await send_mail(mail, self._trust, notice.to, notice.body, self._pace.timeout)
        except (OSError, ValueError) as error:  # a server's words may name the recipient, so are not logged
            log.warning(
                "notice.failed", notice=notice.id, error=type(error).__name__, status=reply_code(error)
            )
            if not is_passing(error):
                return "permanent"
            is_mailbox = isinstance(error, smtplib.SMTPRecipientsRefused) and reply_code(error) != _CLOSING
            return "deferred" if is_mailbox else "passing"
        return "taken"

    async def _try_post(self, notice: Notice) -> _Outcome:
        try:
            answer = await self._post(notice)
        except (httpx.HTTPError, httpx.InvalidURL, OSError, ValueError) as error:
            log.warning("notice.failed", notice=notice.id, error=type(error).__name__)
            return "passing"
        if answer.is_success:
            return "taken"
        log.warning("notice.failed", notice=notice.id, status=answer.status_code)
        quiet = retry_after(answer.headers.get("retry-after", ""), time.time())
        self._quiet_until = max(self._quiet_until, time.monotonic() + quiet)
        if answer.status_code == HTTPStatus.GONE:
            self.is_gone = True
            log.error("endpoint.gone")
        return "passing" if answer.is_server_error or answer.status_code in _PASSING else "permanent"

    async def _post(self, notice: Notice) -> httpx.Response:
        """The answer's body is never read."""
        headers = {"content-type": "application/json", "user-agent": "foureyes-notifier"}
        if self.endpoint.format == "webhook":
            headers |= signed_headers(self.endpoint.secrets, notice.id, int(time.time()), notice.body)
        request = self._http.stream("POST", self.endpoint.url, content=notice.body, headers=headers)
        async with asyncio.timeout(self._pace.timeout), request as answer:
            return answer
