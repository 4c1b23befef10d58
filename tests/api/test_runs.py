"""A run from its start to its end, over HTTP."""

SECRET = {"workflow": "secret", "input": {}}


async def test_a_run_is_started_once_waits_for_two_votes_and_is_hidden_from_other_tenants(http, cases):
    await cases.deploy("secret")
    maker = await http("maker")
    first, again = [await maker.post("/v1/runs", json=SECRET, headers={"Idempotency-Key": "k"}) for _ in "12"]
    run_id = first.json()["run_id"]
    assert (first.status_code, again.json()["run_id"]) == (201, run_id)
    assert (await maker.get(f"/v1/runs/{run_id}?wait=30")).json()["state"] == "waiting"
    [gate] = (await maker.get(f"/v1/gates?run_id={run_id}")).json()["items"]

    path = f"/v1/gates/{gate['gate_id']}/votes"
    vote = {"choice": "approve", "digest": gate["digest"], "reason": "Checked."}
    voters = [await http(it) for it in (None, "maker", "globex/checker", "checker", "checker2")]
    assert [(await it.post(path, json=vote)).status_code for it in voters] == [401, 403, 404, 200, 200]
    assert (await maker.get(f"/v1/runs/{run_id}?wait=30")).json()["state"] == "finished"
    assert (await (await http("globex/maker")).get(f"/v1/runs/{run_id}")).status_code == 404


async def test_the_document_needs_no_key(http):
    document = (await (await http()).get("/openapi.json")).json()
    assert (document["openapi"], "/v1/runs" in document["paths"]) == ("3.1.0", True)
