import asyncio
import time

import pytest

from foureyes import Conflict, InvalidInput, Refused
from foureyes.errors import Unauthenticated, Unavailable
from foureyes_host.api.sign_in import provider
from foureyes_host.settings import HostSettings
from tests.support.issuer import new_key
from tests.support.payments import gate_of, settled, submit, vote
from tests.support.system import until

PERSON = "checker@acme.example"
CHECKERS = {"claim": "groups", "value": "risk", "roles": ["checker"], "groups": ["risk"]}
AUDITORS = {"claim": "realm.roles", "value": "audit", "roles": ["auditor"]}


@pytest.fixture
def host_settings(issuer):
    return {"lease_seconds": 600, **issuer.host_settings}


@pytest.fixture
async def system(system):
    await system.set_rules({"sign_in": [CHECKERS, AUDITORS]})
    return system


async def whoami(system, token, host=None):
    return await (await system.client(token=token, host=host)).whoami()


async def sign_ins(system, tenant="acme"):
    log = await system.log(tenant)
    return [(it.principal, it.data["roles"]) for it in log if it.event_type == "person.signed_in"]


async def test_each_way_that_a_token_can_be_wrong_is_refused_by_name(system, issuer):
    now, good = int(time.time()), issuer.token()
    head, _, signature = good.split(".")
    wrong = [
        (issuer.token(iss=f"{issuer.url}/other"), "another issuer"),
        (issuer.token(iss=None), "no claim 'iss'"),
        (issuer.token(aud="other"), "another audience"),
        (issuer.token(aud=None), "no claim 'aud'"),
        (issuer.token(exp=now - 1), "expired"),
        (issuer.token(exp=None), "no claim 'exp'"),
        (issuer.token(exp="soon"), "malformed"),
        (issuer.token(exp=float("inf")), "malformed"),
        (issuer.token(nbf=now + 300), "not valid yet"),
        (issuer.token(iat=now + 300), "not valid yet"),
        (issuer.token(key=new_key()), "signature"),
        (issuer.token("unknown", key=new_key()), "signature"),
        (f"{head}.{issuer.token(email='other@acme.example').split('.')[1]}.{signature}", "signature"),
        (issuer.token(algorithm="none"), "asymmetric"),
        (issuer.token(algorithm="HS256", key="s" * 32), "asymmetric"),
        (issuer.token(email=None), "no claim 'email'"),
        (issuer.token(email="FourEyes"), "cannot be a principal"),
        (issuer.token(email="two words"), "cannot be a principal"),
        (issuer.token(email="chec\N{KELVIN SIGN}er@acme.example"), "cannot be a principal"),
        (issuer.token(email_verified=False), "not verified"),
        (issuer.token(email_verified="false"), "not verified"),
        (issuer.token(groups=["risky", "\0"]), "no tenant's rules"),
        (issuer.token(xms_edov=False), "not verified"),
        (issuer.token(xms_edov="0"), "not verified"),
        (issuer.token(email="=cmd@acme.example"), "starts with a letter"),
        (issuer.token(email="a" * 201), "at most 200"),
        (issuer.token(email="jos\xe9\x1b@acme.example"), r"'jos\\xe9\\x1b@acme.example', cannot be"),
        (issuer.token(sub="\0"), "claim 'sub' is not a line"),
        (issuer.token(sub=["a"]), "claim 'sub' is not a line"),
        (issuer.token(iss="https://sts.windows.net/t/", ver="1.0"), "v1 token.*requestedAccessTokenVersion"),
        (issuer.token(iss="v1", ver="1.0", aud="00000003-0000-0000-c000-000000000000"), "Microsoft Graph"),
        (issuer.token(aud="other", ver="2.0"), "application id"),
        ("a.b.c", "malformed"),
    ]
    for token, cause in wrong:
        with pytest.raises(Unauthenticated, match=cause) as refusal:
            await whoami(system, token)
        assert ("foureyes login" in str(refusal.value)) == (cause in ("expired", "signature"))
    assert await sign_ins(system) == []
    assert (await whoami(system, good)).principal == PERSON
    assert issuer.fetches == 1


async def test_a_token_with_hundreds_of_groups_is_accepted(system, issuer):
    token = issuer.token(groups=["risk", *(f"{n:036}" for n in range(550))])
    assert len(token) > 28_000
    assert (await whoami(system, token)).groups == ("risk",)


@pytest.mark.parametrize("overage", [{"_claim_names": {"groups": "src1"}}, {"hasgroups": True}])
async def test_groups_that_the_provider_left_out_are_never_taken_for_no_groups(system, issuer, overage):
    async def refused(**claims):
        with pytest.raises(Unauthenticated, match=r"left your groups out.*200.*app roles"):
            await whoami(system, issuer.token(groups=None, **overage, **claims))

    await refused()
    await refused(realm={"roles": ["audit"]})
    await system.set_rules({"sign_in": [{"claim": "roles", "value": "pay", "roles": ["maker"]}]}, "globex")
    client = await system.client(token=issuer.token(groups=None, roles=["pay"], **overage))
    assert (await client.whoami()).tenants == ("globex",)
    with pytest.raises(Refused, match="left your groups out"):
        await client.for_tenant("acme").list_runs()

    await whoami(system, issuer.token(roles=["pay"]))
    await refused(roles=["pay"])
    assert await sign_ins(system) == [(PERSON, ["checker"])]


async def test_an_unverified_address_gives_no_role_to_someone_named_by_another_claim(system, issuer):
    await system.set_rules({"sign_in": [CHECKERS, {"claim": "email", "value": PERSON, "roles": ["admin"]}]})
    host = await system.add_host(oidc_principal_claim="upn")
    for verified, roles in [(False, ("checker",)), (True, ("admin", "checker"))]:
        me = await whoami(system, issuer.token(upn="Ann_x.com#EXT#@acme.example", xms_edov=verified), host)
        assert (me.principal, me.roles) == ("ann_x.com#ext#@acme.example", roles)


@pytest.mark.parametrize(
    ("claim", "claims"),
    [
        ("user.mail", lambda it: {"user": {"mail": "ann@acme.example", "mail_verified": it}}),
        (
            "https://a.example/u.mail",
            lambda it: {"https://a.example/u": {"mail": "ann@acme.example", "mail_verified": it}},
        ),
        (
            "https://a.example/m",
            lambda it: {"https://a.example/m": "ann@acme.example", "https://a.example/m_verified": it},
        ),
    ],
)
async def test_the_principals_claim_may_be_nested_or_have_dots_in_its_name(system, issuer, claim, claims):
    host = await system.add_host(oidc_principal_claim=claim)
    assert (await whoami(system, issuer.token(**claims(True)), host)).principal == "ann@acme.example"
    with pytest.raises(Unauthenticated, match="not verified"):
        await whoami(system, issuer.token(**claims(False)), host)


async def test_a_new_signing_key_is_fetched_and_a_withdrawn_one_stops_working(system, issuer, monkeypatch):
    monkeypatch.setattr(provider, "_PAUSE_SECONDS", 0)
    brief = await system.add_host(oidc_keys_seconds=0.2)
    for host in (system.host, brief):
        await whoami(system, issuer.token(), host)
    old = issuer.token()
    issuer.keys = {"second": new_key()}

    assert (await whoami(system, issuer.token("second"))).principal == PERSON
    await asyncio.sleep(0.2)
    for host in (system.host, brief):
        with pytest.raises(Unauthenticated, match="current keys"):
            await whoami(system, old, host)


@pytest.mark.parametrize("fault", ["down", "another issuer", "no keys"])
async def test_a_fault_of_the_provider_is_not_blamed_on_the_token(system, issuer, monkeypatch, fault):
    document = issuer.document
    changes = {"another issuer": {"issuer": f"{issuer.url}/other"}, "no keys": {"jwks_uri": issuer.url}}
    issuer.is_down, issuer.document = fault == "down", document | changes.get(fault, {})
    with pytest.raises(Unavailable, match="identity provider"):
        await whoami(system, issuer.token())
    with pytest.raises(Unauthenticated, match="expired"):
        await whoami(system, issuer.token(exp=1))

    issuer.is_down, issuer.document = False, document
    monkeypatch.setattr(provider, "_PAUSE_SECONDS", 0)
    assert (await whoami(system, issuer.token())).principal == PERSON


async def test_a_person_counts_once_whether_by_key_or_by_token(system, issuer, payments):
    run = await submit(system)
    gate = await gate_of(system, run)
    await vote(system, None, gate, token=await system.new_key(PERSON, ["checker"], groups=["risk"]))
    token = issuer.token(email=PERSON.upper())
    assert (await vote(system, None, gate, token=token)).state == "waiting"
    with pytest.raises(Conflict, match="a vote is final"):
        await vote(system, None, gate, "reject", token=token)
    assert (await gate_of(system, run)).approvers == (PERSON,)

    await vote(system, None, gate, token=issuer.token(email="checker2@acme.example"))
    assert (await settled(system, run)).stop_reason == "approved"


async def test_roles_hold_only_in_the_tenant_that_gave_them(system, issuer):
    await system.set_rules(
        {"sign_in": [{"claim": "groups", "value": "risk", "roles": ["operator"]}]}, "globex"
    )
    client = await system.client(token=issuer.token())
    me = await client.whoami()
    assert (me.key_id, me.tenants, me.roles) == ("", ("acme", "globex"), ("checker", "operator"))
    assert list(await client.for_tenant("globex").list_subscriptions()) == []
    with pytest.raises(Refused):
        await client.for_tenant("acme").list_subscriptions()
    assert await sign_ins(system, "globex") == [(PERSON, ["operator"])]


async def test_each_change_in_what_the_claims_give_is_recorded_once(system, issuer):
    now, other = int(time.time()), await system.add_host()
    first = issuer.token(iat=now - 3)
    await asyncio.gather(*(whoami(system, first, host) for host in (system.host, other) * 3))
    await whoami(system, issuer.token(iat=now - 2, realm={"roles": ["audit"]}))
    with pytest.raises(Unauthenticated, match="no tenant's rules"):
        await whoami(system, issuer.token(groups=[]))
    with pytest.raises(Unauthenticated, match="later sign-in"):
        await whoami(system, issuer.token(iat=now - 1))

    assert await sign_ins(system) == [(PERSON, ["checker"]), (PERSON, ["auditor", "checker"]), (PERSON, [])]
    assert [tuple(row) for row in await system.sql("SELECT principal, roles FROM people")] == [(PERSON, [])]


async def test_nobody_signs_in_as_an_agent_of_the_same_tenant(system, issuer):
    await system.new_key("robot@acme.example", ["worker:apply"])
    with pytest.raises(Unauthenticated, match="principal of an agent"):
        await whoami(system, issuer.token(email="robot@acme.example"))
    await system.new_key(PERSON, ["runtime"], ["globex"])
    assert (await whoami(system, issuer.token())).tenants == ("acme",)


@pytest.mark.long
async def test_an_open_stream_ends_when_its_token_expires_or_its_roles_change(system, issuer, payments):
    run = await submit(system)

    async def waiting(**claims):
        client = await system.client(token=issuer.token(**claims))
        task = asyncio.create_task(client.result(run.run_id))
        await until(lambda: client._connection._has_answered)
        return task

    expiring = await waiting(exp=int(time.time()) + 2)
    changing = await waiting(email="checker2@acme.example", realm={"roles": "audit"})
    await system.set_rules({"sign_in": [CHECKERS]})
    with pytest.raises(Unauthenticated, match="roles have changed"):
        await changing
    with pytest.raises(Unauthenticated, match="expired"):
        await expiring


@pytest.mark.long
async def test_a_wait_outlives_its_token_if_the_client_can_renew_it(system, issuer, payments):
    run, renewed = await submit(system, "500"), []

    def renew():
        renewed.append(issuer.token())
        return renewed[-1]

    client = await system.client(token=issuer.token(exp=int(time.time()) + 1), renew=renew)
    result = asyncio.create_task(client.result(run.run_id))
    await until(lambda: renewed)
    await vote(system, "acme/checker1", await gate_of(system, run))
    assert (await result).stop_reason == "approved"


async def test_a_host_with_no_issuer_accepts_no_token(system, issuer):
    with pytest.raises(Unauthenticated, match="FOUREYES_OIDC_ISSUER"):
        await whoami(system, issuer.token(), await system.add_host(oidc_issuer=""))


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"oidc_issuer": "http://id.example", "oidc_audience": "a"}, "must be an https URL"),
        ({"oidc_issuer": "https://id.example"}, "needs FOUREYES_OIDC_AUDIENCE"),
    ],
)
def test_settings_that_could_not_check_a_token_are_refused(settings, cause):
    with pytest.raises(InvalidInput, match=cause):
        HostSettings.load(database_url="postgresql://", **settings)
