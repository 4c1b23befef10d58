import os

import pytest

from foureyes_local.dev_stack import DevStack


@pytest.fixture(scope="module", autouse=True)
def clean_environment():
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("FOUREYES_", "OPENAI_"))]:
            patch.delenv(name)
        yield patch


@pytest.fixture(scope="module")
def stack(clean_environment):
    with DevStack(None) as stack:
        clean_environment.setenv("FOUREYES_DEV_DIR", str(stack.folder))
        yield stack
