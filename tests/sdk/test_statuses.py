"""Telling a host's own answers from a proxy's."""

from urllib.parse import quote

import grpc
import pytest

from foureyes.errors import FoureyesError, Refused, Unavailable
from foureyes.net import wire


@pytest.mark.parametrize("code", [it for it in grpc.StatusCode if it != grpc.StatusCode.OK])
def test_any_status_of_a_proxy_that_speaks_grpc_may_pass(code):
    failure = grpc.aio.AioRpcError(code, grpc.aio.Metadata(), grpc.aio.Metadata(), "no route")
    assert type(wire.error_of(failure, "proxy:443")) is Unavailable


async def test_a_call_that_the_host_lacks_is_not_tried_again(system):
    async with wire.open_channel(system.host.address) as channel:
        with pytest.raises(grpc.aio.AioRpcError) as failure:
            await channel.unary_unary("/foureyes.v1.Runs/OfALaterRelease")(b"")
    error = wire.error_of(failure.value, system.host.address)
    assert type(error) is FoureyesError and "an older one" in str(error)


@pytest.mark.parametrize("letter", ["a", "é", "語", "\U0001f4b6"])
def test_an_errors_text_fits_in_a_proxys_buffer_for_headers(letter):
    _, details, _ = wire.status_of(Refused(letter * 1_000))
    assert set(details) == {letter} and len(details) >= 300 and len(quote(details)) < 3_800
