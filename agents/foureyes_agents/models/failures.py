"""What a failed model call means for its step.

These messages reach logs, so none quotes the server, whose errors can quote the prompt.
"""

from typing import NamedTuple

from foureyes.errors import FoureyesError, StepFailed


class ModelUnavailable(FoureyesError):
    """The model's server is busy, failing or out of reach. The host retries the step."""

    retryable = True


class Failure(NamedTuple):
    outcome: str
    status: int | None
    detail: str
    """The server's own words, for the record's payload."""
    error: FoureyesError | None
    """What to raise, or `None` if the server did answer and asking again may help."""


_WAYS_OUT = {
    401: "Check FOUREYES_MODEL_API_KEY or OPENAI_API_KEY (a key is sent only to the address it was set with)",
    403: "Check that the key in FOUREYES_MODEL_API_KEY or OPENAI_API_KEY may use this model",
    404: "Check FOUREYES_MODEL, and FOUREYES_MODEL_BASE_URL, which usually ends in /v1",
}
_BAD_REQUEST = (
    "The step's model.called record has the server's reason. Check that the model supports tools and "
    "structured output, and that the input and FOUREYES_MODEL_MAX_TOKENS fit its context"
)
# What AutoGen's clients raise when they index into, or validate, a reply of the wrong shape.
_MALFORMED = (IndexError, TypeError, AttributeError, ValueError)


def explain(error: Exception, model: str) -> Failure:
    kind = type(error).__name__
    status = getattr(error, "status_code", None)
    if isinstance(status, int):
        # A server that refuses a key may repeat it.
        detail = kind if status in (401, 403) else str(error)
        answered = f"The server of the model '{model}' answered HTTP {status}."
        if status in (408, 409, 429) or status >= 500:
            return Failure("unavailable", status, detail, ModelUnavailable(answered))
        way_out = _WAYS_OUT.get(status, _BAD_REQUEST)
        return Failure(
            "rejected", status, detail, StepFailed(f"{answered} {way_out}, then redrive the step.")
        )
    if isinstance(error, TimeoutError) or "Timeout" in kind:
        late = f"The model '{model}' did not answer in time. If it is slow, raise FOUREYES_MODEL_TIMEOUT."
        return Failure("timeout", None, kind, ModelUnavailable(late))
    if isinstance(error, _MALFORMED):
        return Failure("malformed", None, f"{kind}: {error}", None)
    unreachable = f"The model '{model}' could not be reached ({kind}). Check FOUREYES_MODEL_BASE_URL."
    return Failure("unavailable", None, f"{kind}: {error}", ModelUnavailable(unreachable))
