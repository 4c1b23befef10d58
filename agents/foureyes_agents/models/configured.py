"""Builds the OpenAI-protocol client that the environment describes."""

import os

from autogen_core.models import ModelFamily, ModelInfo

from foureyes_agents.models.chat import ChatModel
from foureyes_agents.models.settings import read_settings

# The client refuses a name that it does not know unless it is told what the model can do.
_ABILITIES = ModelInfo(
    family=ModelFamily.UNKNOWN, function_calling=True, json_output=True, structured_output=True, vision=False
)


def model_for(role: str) -> ChatModel | None:
    """The role's model, or `None` if none is configured. docs/models.md lists the settings."""
    settings = read_settings(role, os.environ)
    if settings is None:
        return None

    # This import takes seconds, which a worker with no model should not pay.
    from autogen_ext.models.openai import OpenAIChatCompletionClient

    # Given no key, the client would send whichever vendor's key it finds in the environment.
    key = settings.api_key or "no-key"
    client = OpenAIChatCompletionClient(
        model=settings.name,
        base_url=settings.base_url,
        api_key=key,
        default_headers={"Authorization": f"Bearer {key}"},  # Outranks one in OPENAI_CUSTOM_HEADERS.
        model_info=_ABILITIES,
        max_retries=0,  # The host retries the step, and records that it did.
        timeout=settings.timeout,
        max_completion_tokens=settings.max_tokens,  # type: ignore[call-arg]
        include_name_in_message=False,
    )
    return ChatModel(client, name=settings.name, timeout=settings.timeout, max_tokens=settings.max_tokens)
