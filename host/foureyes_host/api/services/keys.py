"""Keys."""

from datetime import timedelta

from foureyes.errors import NotFound
from foureyes_host.api.call import Call
from foureyes_host.api.services.changes import describe_change
from foureyes_host.controls.keys import IssueKey, NewKey, RevokeKey, RotateKey, Scope
from foureyes_host.core import Core
from foureyes_host.store.ledger import timestamp
from foureyes_host.store.queries import Row
from foureyes_protos import admin_pb2, common_pb2


class Keys:
    def __init__(self, core: Core) -> None:
        self._core = core

    async def CreateKey(self, request: admin_pb2.CreateKeyRequest, call: Call) -> admin_pb2.Key:
        tenants = [call.tenant(named) for named in request.tenants or [""]]
        key, token = NewKey.make(
            Scope(request.principal, tenants, request.roles, request.groups, request.confined)
        )
        life = timedelta(seconds=request.life_seconds)
        run = await self._core.commits.submit(IssueKey(call.caller.principal, key, life))
        if run is None:
            return _key((await self._get(key.key_id))[0], token)
        return admin_pb2.Key(
            key_id=key.key_id,
            **key.scope._asdict(),
            expires_at=timestamp(key.expires_at),
            token=token,
            change=describe_change(run),
        )

    async def RotateKey(self, request: admin_pb2.RotateKeyRequest, call: Call) -> admin_pb2.Key:
        rotated = await self._core.commits.submit(
            RotateKey(call.caller, timedelta(seconds=request.grace_seconds))
        )
        self._core.authenticator.forget()
        return _key(*rotated)

    async def RevokeKey(self, request: admin_pb2.RevokeKeyRequest, call: Call) -> common_pb2.Empty:
        rows = await self._get(request.key_id)
        if not rows or not call.caller.tenants.issuperset(rows[0]["tenants"]):
            raise NotFound(
                "There is no key with that id within your tenants. `foureyes keys list` shows them."
            )
        me = call.caller
        await self._core.commits.submit(
            RevokeKey(me.principal, request.key_id, rows[0]["tenants"], me.tenants)
        )
        self._core.authenticator.forget()
        return common_pb2.Empty()

    async def ListKeys(self, request: common_pb2.Empty, call: Call) -> admin_pb2.ListKeysResponse:
        rows = await self._core.database.fetch("list_keys", list(call.caller.tenants))
        return admin_pb2.ListKeysResponse(keys=map(_key, rows))

    async def WhoAmI(self, request: common_pb2.Empty, call: Call) -> admin_pb2.Key:
        me = call.caller
        if me.key_id:
            return _key((await self._get(me.key_id))[0])
        return admin_pb2.Key(
            principal=me.principal, tenants=sorted(me.tenants), roles=sorted(me.roles), groups=me.groups
        )

    async def _get(self, key_id: str) -> list[Row]:
        return await self._core.database.fetch("get_key", key_id, self._core.database.clock_offset)


def _key(row: Row, token: str = "") -> admin_pb2.Key:
    return admin_pb2.Key(
        key_id=row["id"],
        principal=row["principal"],
        tenants=row["tenants"],
        roles=row["roles"],
        groups=row["groups"],
        confined=row["confined"],
        created_at=timestamp(row["created_at"]),
        expires_at=timestamp(row["expires_at"]),
        revoked_at=timestamp(row["revoked_at"]),
        token=token,
    )
