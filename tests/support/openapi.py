"""Holds requests and replies against GitHub's published OpenAPI description."""

import json
import re
from functools import cache

import jsonschema

from support import packages

_EMPTY = {"string": "", "integer": 0, "number": 0, "boolean": False, "array": []}


@cache
def _description():
    return json.loads(packages.github_description().read_bytes())


def _resolved(node):
    while "$ref" in node:
        _, _, kind, name = node["$ref"].split("/")
        node = _description()["components"][kind][name]
    return node


def _as_json_schema(node):
    """OpenAPI 3.0 writes `nullable` where JSON Schema has the type `null`."""
    node = _resolved(node)
    schema = {key: node[key] for key in ("type", "enum", "required") if key in node}
    if "properties" in node:
        schema["properties"] = {n: _as_json_schema(p) for n, p in node["properties"].items()}
    if "items" in node:
        schema["items"] = _as_json_schema(node["items"])
    for key in ("allOf", "anyOf", "oneOf"):
        if key in node:
            schema[key] = [_as_json_schema(each) for each in node[key]]
    return {"anyOf": [{"type": "null"}, schema]} if node.get("nullable") else schema


def _completed(value, node):
    """Adds the required fields that the value lacks. A field that is not described is an error."""
    node = _resolved(node)
    if isinstance(value, list):
        return [_completed(item, node["items"]) for item in value]
    if not isinstance(value, dict):
        return value
    for choice in node.get("oneOf", []):
        if "properties" in _resolved(choice):
            return _completed(value, choice)
    fields = node["properties"]
    missing = {name: _least(fields[name]) for name in node.get("required", []) if name not in value}
    return missing | {name: _completed(each, fields[name]) for name, each in value.items()}


def _least(node):
    node = _resolved(node)
    if node.get("nullable"):
        return None
    if "enum" in node:
        return node["enum"][0]
    if "oneOf" in node:
        return _least(node["oneOf"][0])
    return _completed({}, node) if "properties" in node else _EMPTY.get(node["type"], {})


class Operation:
    """One method on one path of the description."""

    def __init__(self, method, template):
        self._node = _description()["paths"][template][method.lower()]
        self._parameters = {p["name"]: p for p in map(_resolved, self._node.get("parameters", []))}
        self._pattern = re.sub(r"{(\w+)}", r"(?P<\1>[^/]+)", template)

    def match(self, path):
        found = re.fullmatch(self._pattern, path)
        return found.groupdict() if found else None

    def check_request(self, parameters, body):
        for name, text in parameters.items():
            schema = _as_json_schema(self._parameters[name]["schema"])
            jsonschema.validate(int(text) if schema.get("type") == "integer" else text, schema)
        if body is not None:
            schema = self._node["requestBody"]["content"]["application/json"]["schema"]
            assert body.keys() <= schema["properties"].keys()
            jsonschema.validate(body, _as_json_schema(schema))

    def reply(self, status, value):
        """The value, completed to a reply that the description allows for the status."""
        response = _resolved(self._node["responses"][str(status)])
        if value is None:
            return None
        node = response["content"]["application/json"]["schema"]
        value = _completed(value, node)
        jsonschema.Draft4Validator(_as_json_schema(node)).validate(value)
        return value
