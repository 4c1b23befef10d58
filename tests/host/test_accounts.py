"""A person is one principal for as long as the provider says that they are one person."""

import asyncio

import pytest

from foureyes import Conflict, Refused
from foureyes.errors import Unauthenticated
from tests.support.issuer import Issuer
from tests.support.payments import gate_of, settled, submit, vote

OLD, NEW = "ann.lee@acme.example", "ann.roy@acme.example"
STAFF = {"claim": "groups", "value": "risk", "roles": ["maker", "checker"], "groups": ["risk"]}


@pytest.fixture
def host_settings(issuer):
    return {"lease_seconds": 600, **issuer.host_settings}


@pytest.fixture
async def system(system):
    await system.set_rules({"sign_in": [STAFF]})
    return system


@pytest.fixture
def principal(system, issuer):
    async def of(email, sub, host=None, by=issuer, **claims):
        client = await system.client(token=by.token(email=email, sub=sub, **claims), host=host)
        return (await client.whoami()).principal

    return of


@pytest.mark.long
async def test_a_changed_address_is_no_second_voter_on_any_host_or_after_a_restart(system, issuer, payments):
    other = await system.add_host()
    before, after = (issuer.token(email=it, sub="ann") for it in (OLD, NEW))
    own = await (
        await (await system.client(token=before)).submit("pay", {"amount": "500", "note": ""})
    ).wait()
    own, shared = await gate_of(system, own), await gate_of(system, await submit(system))
    await vote(system, None, shared, token=before)

    async def is_still_one(host):
        with pytest.raises(Refused, match="request"):
            await vote(system, None, own, token=after, host=host)
        assert (await vote(system, None, shared, token=after, host=host)).state == "waiting"

    await is_still_one(other)
    await system.host.stop()
    await system.host.start()
    await is_still_one(system.host)
    assert (await gate_of(system, shared)).approvers == (OLD,)

    await vote(system, None, shared, token=issuer.token(email=OLD, sub="newcomer"))
    assert (await settled(system, shared)).stop_reason == "approved"


async def test_whoever_inherits_an_address_is_a_new_principal_and_the_log_says_who_is_who(
    system, issuer, principal
):
    seen = [(OLD, "ann"), (NEW, "ann"), (OLD, "bea"), (OLD, "cy"), (NEW, "di")]
    expected = [OLD, OLD, f"{OLD}~2", f"{OLD}~3", f"{NEW}~2"]
    for host in (system.host, await system.add_host()):
        assert [await principal(*it, host) for it in seen] == expected
    records = [it for it in await system.log() if it.event_type == "person.signed_in"]
    assert [(it.data["name"], it.data["subject"]) for it in records] == seen
    assert [(it.principal, it.data["issuer"]) for it in records] == [(it, issuer.url) for it in expected]
    with pytest.raises(Unauthenticated, match="no claim 'sub'"):
        await principal(NEW, None)


async def test_the_longest_name_can_be_inherited(principal):
    assert [await principal("a" * 200, it) for it in "12"] == ["a" * 200, "a" * 198 + "~2"]


async def test_hosts_that_meet_people_at_once_agree_on_who_they_are(system, principal):
    await system.set_rules({"sign_in": [STAFF | {"value": "other"}]}, "globex")
    places = [(system.host, ["risk"]), (await system.add_host(), ["other"])]
    for n in range(5):
        sharing = (principal(f"x{n}", f"{n}{it}", host, groups=it) for host, it in places)
        assert set(await asyncio.gather(*sharing)) == {f"x{n}", f"x{n}~2"}
        renamed = (principal(f"{it[0]}{n}", str(n), host) for host, it in places)
        assert len(set(await asyncio.gather(*renamed))) == 1


async def test_each_providers_own_id_is_what_counts(principal):
    entra, okta = {"oid": "1", "tid": "t"}, {"uid": "2", "cid": "cli"}
    assert [await principal(it, it, **entra) for it in ("a", "b")] == ["a", "a"]
    assert [await principal(it, it, **okta) for it in ("c", "d")] == ["c", "c"]
    assert [await principal(it, it, oid="an organisation", uid="0") for it in ("e", "f")] == ["e", "f"]


async def test_an_entra_token_without_its_oid_is_not_taken_for_someone_new(system, issuer, principal):
    url = issuer.document["issuer"] = f"{issuer.url}/tenant/v2.0"
    host = await system.add_host(oidc_issuer=url)
    assert await principal(OLD, "pairwise", host, iss=url, oid="ann") == OLD
    with pytest.raises(Unauthenticated, match="scope 'profile'"):
        await principal(OLD, "pairwise", host, iss=url)


async def test_a_principal_from_before_accounts_were_stored_is_kept(system, principal):
    await system.sql("INSERT INTO people VALUES ('acme', $1, '{checker,maker}', '{risk}', 1)", OLD)
    assert [await principal(*it) for it in [(OLD, "ann"), (NEW, "ann"), (OLD, "bea")]] == [
        OLD,
        OLD,
        f"{OLD}~2",
    ]


async def test_a_new_provider_takes_people_over_by_their_latest_names_and_not_by_their_ids(system, principal):
    await principal(OLD, "1")
    await principal(NEW, "1")
    with Issuer() as second:
        host = await system.add_host(oidc_issuer=second.url)
        seen = [(OLD, "1"), (NEW, "2"), (NEW, "3")]
        assert [await principal(*it, host, second) for it in seen] == [f"{OLD}~2", OLD, f"{NEW}~2"]


async def test_a_key_in_a_persons_new_name_is_never_a_second_voter(system, principal):
    await principal(OLD, "ann")
    await system.new_key(NEW, ["checker"], groups=["risk"])
    with pytest.raises(Unauthenticated, match="revoke that key"):
        await principal(NEW, "ann")
    admin = await system.client("acme/admin")
    [key] = [it for it in await admin.list_keys() if it.principal == NEW]
    await admin.revoke_key(key.key_id)
    assert await principal(NEW, "ann") == OLD
    with pytest.raises(Conflict, match=f"Make the key for {OLD}"):
        await admin.create_key(NEW, ["maker"])
    await system.new_key(NEW, ["maker"], ["globex"])
    assert await principal(NEW, "ann", await system.add_host()) == OLD
