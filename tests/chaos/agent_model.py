"""What the model tells an agent to do next. It goes by the conversation alone, as a model does."""

import json
import re

from tests.chaos.ledger import OPENING_LIMIT
from tests.support.scripted_model import completion, says


def text_of(request):
    changes = [f"account {it.account} to ${it.limit:,}" for it in request.asks]
    return f"Set {(' and then ' if request.is_in_turn else ' and ').join(changes)}."


def outcomes_in(messages):
    """Whether the agent says that each of its actions was applied, by account."""
    results = [(it["tool_call_id"].split(), it["content"]) for it in messages if it["role"] == "tool"]
    return {
        account: not text.startswith("Not done")
        for (_, tool, account), text in results
        if tool == "set_limit"
    }


def next_move(messages, stamp):
    """A lookup; then the actions, together or in turn, each time beside another lookup; then an answer."""
    text, done = messages[1]["content"], outcomes_in(messages)
    wanted = list(enumerate(re.findall(r"account (\d+) to \$([\d,]*\d)", text)))
    left = [(number, account, limit) for number, (account, limit) in wanted if account not in done]
    if not left:
        return says(stamp)
    made = [_call(stamp, "lookup_account", account=left[0][1])]
    for number, account, limit in left[: 1 if " then " in text else None] * (len(messages) > 2):
        plan = {"old": _usd(OPENING_LIMIT), "new": _usd(limit), "steps": [str(number)], "risks": []}
        made.append(_call(stamp, "set_limit", account=account, **plan))
    return completion({"content": None, "tool_calls": made}, "tool_calls")


def _usd(amount):
    return {"amount": str(amount).replace(",", ""), "currency": "USD"}


def _call(stamp, tool, **arguments):
    function = {"name": tool, "arguments": json.dumps(arguments)}
    return {"id": f"{stamp} {tool} {arguments['account']}", "type": "function", "function": function}
