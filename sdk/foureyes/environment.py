"""A service's settings, from FOUREYES_* variables."""

from typing import Any, Self

from pydantic import ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from foureyes.errors import InvalidInput


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="FOUREYES_", env_ignore_empty=True, frozen=True)

    @classmethod
    def load(cls, **overrides: Any) -> Self:
        """An override of `None` leaves a setting to the environment."""
        try:
            return cls(**{name: value for name, value in overrides.items() if value is not None})
        except ValidationError as error:
            problem = error.errors()[0]
            if not problem["loc"]:
                raise problem["ctx"]["error"] from None
            variable = f"FOUREYES_{str(problem['loc'][0]).upper()}"
            cause = "is not set" if problem["type"] == "missing" else f"is not valid: {problem['msg']}"
            raise InvalidInput(f"{variable} {cause}.") from None
