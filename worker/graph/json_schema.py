"""The JSON Schema that editors use to complete and check graph files."""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from worker.graph.schema import Graph, Surroundings


class _NullIsUnset(GenerateJsonSchema):
    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        if schema["schema"]["type"] not in ("nullable", "any"):
            schema = core_schema.with_default_schema(
                core_schema.nullable_schema(schema["schema"]), default=schema.get("default")
            )
        return super().default_schema(schema)

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def json_schema() -> dict[str, Any]:
    def ref(name: str) -> dict[str, str]:
        return {"$ref": f"#/$defs/{name}"}

    graph = Graph.model_json_schema(schema_generator=_NullIsUnset)
    definitions = graph.pop("$defs")
    around = {name: graph["properties"][name] for name in Surroundings.model_fields}
    inside = {"llm_agent": ref("LlmAgent"), "tools_config": ref("Wrapper"), "agent_config": ref("Wrapper")}
    # Each level of each wrapper shape is one of these two.
    definitions |= {
        "Graph": graph,
        "LlmAgent": {
            "if": {"type": "object", "properties": {"agent_type": {"const": "graph_agent"}}},
            "then": {"allOf": [ref("Graph")], "properties": {"llm_config": ref("LlmAgent")}},
        },
        "Wrapper": {"properties": around | inside | {"tasks": {"items": ref("Wrapper")}}},
    }
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "Dialgraph agent",
        "type": "object",
        "if": {"anyOf": [{"required": [name]} for name in (*inside, "tasks")]},
        "then": ref("Wrapper"),
        "else": ref("LlmAgent"),
        "$defs": definitions,
    }
