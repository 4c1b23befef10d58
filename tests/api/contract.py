"""Holds each reply to what the OpenAPI document says of it."""

import json
import re
from functools import cache

import jsonschema_rs

from foureyes_api import openapi


@cache
def document():
    return json.loads(openapi.text())


@cache
def validator(name):
    return jsonschema_rs.Draft202012Validator({"$ref": name, "components": document()["components"]})


async def check_reply(response):
    request = response.request
    for path, methods in document()["paths"].items():
        if (
            re.fullmatch(re.sub(r"{\w+}", "[^/]+", path), request.url.path)
            and request.method.lower() in methods
        ):
            described = methods[request.method.lower()]["responses"][status := str(response.status_code)]
            if "$ref" in described:
                described = document()["components"]["responses"][status]
            if "content" in described:
                kind = response.headers["Content-Type"].partition(";")[0]
                schema = described["content"][kind]["schema"]
                if kind.endswith("json"):
                    validator(schema["$ref"]).validate(json.loads(await response.aread()))
