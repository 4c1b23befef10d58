"""One mail's way to an SMTP server on loopback."""

import ssl
from contextlib import aclosing

import pytest
import trustme
import yaml

from foureyes_workers.notifier.endpoints import load_endpoints
from foureyes_workers.notifier.notices import Notice
from foureyes_workers.notifier.posting import Pace, Poster
from tests.support.notices import MailServer, RealMailServer
from tests.support.system import until

LOGIN = ("notifier", "pass word")
MESSAGE = (
    b"From: a@bank.example\r\nDate: Mon, 2 Mar 2026 09:30:00 +0000\r\nMessage-ID: <1@b>\r\n\r\n.\r\nend\r\n"
)
AUTHORITY = trustme.CA()


def tls(name="127.0.0.1", authority=AUTHORITY):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert(name).configure_cert(context)
    return context


@pytest.fixture
def deliver(tmp_path, monkeypatch):
    AUTHORITY.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    monkeypatch.setenv("SMTP_PASSWORD", LOGIN[1])

    async def deliver(server, *, implicit=False, seconds=15):
        async with server.listening(implicit=implicit):
            entry = {"format": "email", "url": server.url, "from": "a@bank.example", "to": ["b@bank.example"]}
            entry |= {"username": LOGIN[0], "password_env": "SMTP_PASSWORD"}
            (tmp_path / "notifier.yaml").write_text(yaml.safe_dump({"endpoints": {"mail": entry}}))
            [endpoint] = load_endpoints(tmp_path / "notifier.yaml")
            async with aclosing(Poster(endpoint, Pace(timeout=seconds, backoff=(0.001,)))) as poster:
                return await poster.deliver(Notice("msg_1", MESSAGE, "b@bank.example"))

    return deliver


@pytest.mark.parametrize("implicit", [False, True])
@pytest.mark.parametrize("without", ["PLAIN", "LOGIN"])
async def test_mail_goes_over_tls_after_a_login(deliver, implicit, without):
    server = RealMailServer(tls(), LOGIN, [without])
    assert await deliver(server, implicit=implicit)
    [(to, message)] = server.mails
    assert (to, message.get_content().split()) == ("b@bank.example", [".", "end"])


async def test_a_wrong_password_sends_nothing(deliver):
    server = RealMailServer(tls(), (LOGIN[0], "another"))
    assert not await deliver(server)
    assert server.asked == []


@pytest.mark.parametrize("implicit", [False, True])
@pytest.mark.parametrize("fault", ["no tls", "another name", "another authority"])
async def test_a_server_that_is_not_proven_gets_no_password_and_no_mail(deliver, fault, implicit):
    context = tls("other.example") if fault == "another name" else tls(authority=trustme.CA())
    server = MailServer(None if fault == "no tls" else context, LOGIN)
    assert not await deliver(server, implicit=implicit)
    assert not [it for it in server.commands if it.upper().startswith(("AUTH", "MAIL"))]
    assert implicit or server.commands.count("(greeting)") == 1


@pytest.mark.parametrize("at", ["(greeting)", "starttls", "auth", "mail", "rcpt", "data", "(end of data)"])
@pytest.mark.parametrize(("reply", "attempts"), [("451 later", 2), ("554 never", 1)])
async def test_a_passing_failure_is_tried_again_and_a_permanent_one_is_not(deliver, at, reply, attempts):
    server = MailServer(tls(), LOGIN)
    server.answer = lambda command: reply if command.lower().startswith(at) else None
    assert not await deliver(server)
    assert server.commands.count("(greeting)") == attempts


async def test_a_silent_server_is_given_up_and_left(deliver):
    server = MailServer()
    server.answer = lambda command: ""
    assert not await deliver(server, seconds=0.05)
    await until(lambda: server.hung_up == server.commands.count("(greeting)"))
