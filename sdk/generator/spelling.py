"""Types in languages that have unions and literals."""

import json
from dataclasses import dataclass

from .contract import Contract, Node, kind_of


@dataclass(frozen=True)
class Spelling:
    """How one language writes each kind of type, with {} for what is in it."""

    kinds: dict[str, str]
    # Those that differ in a request, where more is taken than a reply gives.
    sent_kinds: dict[str, str]
    between_values: str

    def values(self, values: list[str]) -> str:
        return self.between_values.join(map(json.dumps, values))

    def of(self, contract: Contract, node: Node, is_sent: bool) -> str:
        if name := contract.type_name(node):
            return name
        schema = contract.resolve(node)
        kind, nullable = kind_of(schema)
        inner = ""
        if "enum" in schema:
            kind, inner = "enum", self.values(schema["enum"])
        elif schema.get("additionalProperties") is True:
            inner = self.kinds["any"]
        elif element := schema.get("items") or schema.get("additionalProperties"):
            inner = self.of(contract, element, is_sent)
        elif is_sent and ("contentEncoding" in schema or schema.get("format") == "binary"):
            kind = "bytes"
        text = (self.kinds | self.sent_kinds if is_sent else self.kinds)[kind].format(inner)
        return f"{text} | {self.kinds['null']}" if nullable else text
