"""An app on this machine: in one process for tests, or as the dev stack."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from foureyes_local.local import Local

__all__ = ["Local"]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        """Client commands and every run of pytest import this package, and most need no host."""
        if name not in __all__:
            raise AttributeError(f"module 'foureyes_local' has no attribute '{name}'")
        from foureyes_local.local import Local

        return Local
