"""Whom a mail endpoint writes to, and the SMTP exchange that hands over one message."""

import asyncio
import smtplib
import socket
import ssl
import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from contextlib import closing, suppress
from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class Mail:
    host: str
    port: int
    tls: Literal["starttls", "implicit", "none"]
    username: str
    password: str = field(repr=False)
    sender: str
    to: Sequence[str]
    """They get every notice."""
    groups: Mapping[str, Sequence[str]]
    people: Mapping[str, str]

    @property
    def domain(self) -> str:
        return self.sender.partition("@")[2]

    def recipients(self, groups: Sequence[str], person: str | None) -> list[str]:
        """Of a notice that asks for these, each once."""
        addresses = [*self.to, *(it for group in groups for it in self.groups.get(group, ()))]
        if person and person in self.people:
            addresses.append(self.people[person])
        return list(dict.fromkeys(addresses))


async def send_mail(mail: Mail, trust: ssl.SSLContext, to: str, message: bytes, timeout: float) -> None:
    """Raises `OSError`, which every error of smtplib is. `timeout` is for the whole exchange."""
    if mail.tls == "implicit":
        smtp: smtplib.SMTP = smtplib.SMTP_SSL(local_hostname=mail.domain, timeout=timeout, context=trust)
    else:
        smtp = smtplib.SMTP(local_hostname=mail.domain, timeout=timeout)
    # The certificate is checked against this. Only the constructor sets it, and would then block to connect.
    smtp._host = mail.host  # type: ignore[attr-defined]
    done = Future[None]()
    done.set_running_or_notify_cancel()

    def exchange() -> None:
        try:
            with closing(smtp):
                _exchange(smtp, mail, trust, to, message)
            done.set_result(None)
        except Exception as error:  # raised again in the task that waits
            done.set_exception(error)

    # A pool's thread would let a silent server hold up other endpoints' cursors, and the process's exit.
    threading.Thread(target=exchange, name="smtp", daemon=True).start()
    try:
        async with asyncio.timeout(timeout):
            await asyncio.wrap_future(done)
    finally:
        if connection := smtp.sock:
            with suppress(OSError):  # not `SSLSocket`'s own, which takes TLS away from under the thread
                socket.socket.shutdown(connection, socket.SHUT_RDWR)


def _exchange(smtp: smtplib.SMTP, mail: Mail, trust: ssl.SSLContext, to: str, message: bytes) -> None:
    code, greeting = smtp.connect(mail.host, mail.port)
    if code != 220:
        raise smtplib.SMTPConnectError(code, greeting)
    if mail.tls == "starttls":
        smtp.starttls(context=trust)  # raises if the server does not offer it
    if mail.username:
        smtp.login(mail.username, mail.password)
    smtp.sendmail(mail.sender, [to], message)
    with suppress(OSError):  # the message is taken, so no answer to this can matter
        smtp.putcmd("quit")


def reply_code(error: Exception) -> int | None:
    if isinstance(error, smtplib.SMTPRecipientsRefused):
        return min(code for code, _ in error.recipients.values())
    return error.smtp_code if isinstance(error, smtplib.SMTPResponseException) else None


def is_passing(error: Exception) -> bool:
    """Whether the same exchange may work in a few minutes, with nobody's help."""
    if (code := reply_code(error)) is not None:
        return not 500 <= code < 600
    if isinstance(error, smtplib.SMTPException):
        return isinstance(error, smtplib.SMTPServerDisconnected)
    return not isinstance(error, ssl.SSLCertVerificationError)
