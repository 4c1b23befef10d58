"""Stand-ins for Slack, Teams and a mail server, which refuse what the real ones are documented to."""

import asyncio
import base64
import email
import email.policy
import json
import re
from contextlib import asynccontextmanager, suppress

from aiosmtpd.smtp import SMTP, AuthResult


async def plans_key(system):
    return await system.new_key("worker/plans", ["notifier", "notifier:plans"], ["acme"])


def _slack_text(it, longest, kinds=("plain_text", "mrkdwn")):
    assert it["type"] in kinds
    assert 1 <= len(it["text"].encode("utf-16-le")) // 2 <= longest
    assert it.keys() <= {"type", "text", "emoji" if it["type"] == "plain_text" else "verbatim"}
    return it["text"]


def read_slack(body):
    """The texts of a message that Slack would take."""
    message = json.loads(body)
    assert message.get("text") or message.get("blocks")
    assert len(message.get("blocks", ())) <= 50
    texts = []
    for block in message.get("blocks", ()):
        if block["type"] == "header":
            texts.append(_slack_text(block["text"], 150, ["plain_text"]))
            continue
        assert block["type"] == "section"
        assert "text" in block or "fields" in block
        if "text" in block:
            texts.append(_slack_text(block["text"], 3000))
        if "fields" in block:
            assert 1 <= len(block["fields"]) <= 10
            texts += [_slack_text(it, 2000) for it in block["fields"]]
    return texts


def read_teams(body):
    """The lines of a card that a Teams workflow would post, and then its links."""
    assert len(body) <= 28_000
    message = json.loads(body)
    assert message["type"] == "message"
    [attachment] = message["attachments"]
    assert attachment["contentType"] == "application/vnd.microsoft.card.adaptive"
    card = attachment["content"]
    assert card["type"] == "AdaptiveCard"
    assert card["version"] in ("1.2", "1.3", "1.4")
    lines = []
    for it in card["body"]:
        assert it["type"] in ("TextBlock", "RichTextBlock")
        assert all(run["type"] == "TextRun" for run in it.get("inlines", ()))
        lines.append(
            it["text"] if it["type"] == "TextBlock" else "".join(run["text"] for run in it["inlines"])
        )
    assert all(it["type"] == "Action.OpenUrl" for it in card["actions"])
    return [*lines, *(it["url"] for it in card["actions"])]


def read_mail(data):
    """A message that a server with no extensions would take."""
    assert data.isascii()
    assert not re.search(rb"\r(?!\n)|(?<!\r)\n|\0", data)
    assert max(map(len, data.split(b"\r\n"))) <= 998
    message = email.message_from_bytes(data, policy=email.policy.default)
    assert all(len(message.get_all(it, ())) == 1 for it in ("From", "Date", "Message-ID"))
    assert not message.defects
    return message


def chat_answer(post):
    """As the service that the post's path names."""
    read, status = (read_slack, "200 OK") if "slack" in post.path else (read_teams, "202 Accepted")
    try:
        assert post.headers["content-type"] == "application/json"
        read(post.body)
    except (AssertionError, LookupError, ValueError):
        return "400 Bad Request"
    return status


class RealMailServer:
    """aiosmtpd. With `tls` it asks for that and a login. `refusals` holds its replies to some recipients."""

    def __init__(self, tls=None, login=None, without=()):
        self.tls, self.login, self.without = tls, login, without
        self.refusals, self.asked, self.mails = {}, [], []

    @asynccontextmanager
    async def listening(self, *, implicit=False):
        starttls = None if implicit else self.tls

        def session():
            return SMTP(
                self,
                hostname="mail.example",
                tls_context=starttls,
                require_starttls=bool(starttls),
                authenticator=self._authenticate,
                auth_require_tls=not implicit,  # it knows only of the TLS that it starts itself
                auth_exclude_mechanism=self.without,
            )

        loop = asyncio.get_running_loop()
        server = await loop.create_server(session, "127.0.0.1", 0, ssl=self.tls if implicit else None)
        self.url = f"{'smtps' if implicit else 'smtp'}://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        try:
            yield self
        finally:
            server.close()

    def _authenticate(self, server, session, envelope, mechanism, given):
        return AuthResult(success=tuple(it.decode() for it in given) == self.login, handled=False)

    async def handle_RCPT(self, server, session, envelope, address, options):
        self.asked.append(address)
        if self.login and not session.authenticated:
            return "530 log in first"
        if address in self.refusals:
            return self.refusals[address]
        envelope.rcpt_tos.append(address)
        return "250 ok"

    async def handle_DATA(self, server, session, envelope):
        [to] = envelope.rcpt_tos
        self.mails.append((to, read_mail(envelope.content)))
        return "250 queued"


class MailServer:
    """For faults at any point, with every command kept. `answer` may replace a reply, or hang with ""."""

    def __init__(self, tls=None, login=None):
        self.tls, self.login = tls, login
        self.commands, self.mails, self.hung_up = [], [], 0
        self.answer = lambda command: None

    @asynccontextmanager
    async def listening(self, *, implicit=False):
        server = await asyncio.start_server(self._serve, "127.0.0.1", 0, ssl=self.tls if implicit else None)
        self.url = f"{'smtps' if implicit else 'smtp'}://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        try:
            yield self
        finally:
            server.close()

    async def _serve(self, reader, writer):
        with suppress(OSError, asyncio.IncompleteReadError):
            await self._converse(reader, writer)
        self.hung_up += 1
        writer.close()

    async def _converse(self, reader, writer):
        command, to, is_known = "(greeting)", None, not self.login
        while command.upper() != "QUIT":
            self.commands.append(command)
            verb, _, rest = command.partition(" ")
            is_clear = self.tls and not writer.get_extra_info("ssl_object")
            if (reply := self.answer(command)) is not None:
                writer.write(f"{reply}\r\n".encode() if reply else b"")
            elif verb.upper() == "STARTTLS" and is_clear:
                writer.write(b"220 go on\r\n")
                await writer.start_tls(self.tls)
            else:
                match verb.upper():
                    case "(GREETING)":
                        reply = "220 ready"
                    case "EHLO":
                        reply = f"250-hello\r\n250 {'STARTTLS' if is_clear else 'AUTH PLAIN'}"
                    case _ if is_clear:
                        reply = "530 use STARTTLS first"
                    case "AUTH":
                        is_known = (
                            tuple(base64.b64decode(rest.split()[1]).decode().split("\0")[1:]) == self.login
                        )
                        reply = "235 welcome" if is_known else "535 wrong password"
                    case _ if not is_known:
                        reply = "530 log in first"
                    case "MAIL" | "RSET":
                        reply, to = "250 ok", None
                    case "RCPT":
                        reply, to = "250 ok", re.fullmatch("(?i)to:<(.+)>", rest)[1]
                    case "DATA" if to:
                        writer.write(b"354 go on\r\n")
                        data = (await reader.readuntil(b"\r\n.\r\n"))[:-3].replace(b"\r\n..", b"\r\n.")
                        self.mails.append((to, read_mail(data)))
                        reply = self.answer("(end of data)") or "250 queued"
                    case _:
                        reply = "503 out of order"
                writer.write(f"{reply}\r\n".encode())
            command = (await reader.readuntil(b"\r\n")).decode().strip()
