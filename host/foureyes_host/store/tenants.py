"""A tenant's rules, and the skills that its workers have advertised."""

import orjson

from foureyes.workflow.drafts import OfferedSkill
from foureyes.workflow.rules import Rules
from foureyes_host.database import SQL, Connection


async def load_rules(connection: Connection, tenant: str) -> Rules:
    return Rules.model_validate_json(await connection.fetchval(SQL["get_rules"], tenant) or b"{}")


async def load_skills(connection: Connection, tenant: str) -> list[OfferedSkill]:
    """By role and name, and each in ascending versions."""
    return [
        OfferedSkill(
            role=row["role"],
            name=row["name"],
            version=row["version"],
            description=row["description"],
            inputs=orjson.loads(row["input_schema"]),
            output=orjson.loads(row["output_schema"]),
            **orjson.loads(row["traits"]),
        )
        for row in await connection.fetch(SQL["list_skills"], tenant)
    ]
