"""The TypeScript SDK's types."""

from collections.abc import Iterator

from .contract import NOTICE, Contract, Record
from .spelling import Spelling

TYPESCRIPT = Spelling(
    kinds={kind: kind for kind in ("string", "number", "boolean", "null")}
    | {"any": "unknown"}
    | {"integer": "number", "enum": "{}", "array": "{}[]", "object": "Record<string, {}>"},
    sent_kinds={"array": "readonly {}[]", "bytes": "string | Uint8Array"},
    between_values=" | ",
)


def _record(contract: Contract, record: Record) -> Iterator[str]:
    yield ""
    if record.description:
        yield f"/** {record.description} */"
    yield f"export interface {record.name} {{"
    for member in record.members:
        if member.description:
            yield f"  /** {member.description} */"
        text = TYPESCRIPT.of(contract, member.schema, record.is_sent)
        yield f"  {member.name}{'' if member.required else '?'}: {text};"
    yield "}"


def render(contract: Contract) -> str:
    lines = [f"// {NOTICE}", "// A later server may send more members, and more values.", ""]
    lines += (
        f"export type {name} = {TYPESCRIPT.values(values)};"
        for name, values in contract.enums.items()
    )
    for record in contract.sdk_records():
        lines += _record(contract, record)
    return "\n".join([*lines, ""])
