"""The Python SDK's types."""

from collections.abc import Iterator
from textwrap import wrap

from .contract import NOTICE, Contract, Record
from .spelling import Spelling

PYTHON = Spelling(
    kinds={"string": "str", "integer": "int", "number": "float", "boolean": "bool", "null": "None"}
    | {"any": "Any", "enum": "Literal[{}]", "array": "list[{}]", "object": "dict[str, {}]"},
    sent_kinds={"array": "Sequence[{}]", "object": "Mapping[str, {}]", "bytes": "str | bytes"},
    between_values=", ",
)
HEAD = f'''# {NOTICE}
"""What the API takes and gives. A later server may send more members, and more values."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NotRequired, TypedDict

# fmt: off'''


def _docstring(text: str) -> list[str]:
    return wrap(f'"""{text}"""', 100, initial_indent="    ", subsequent_indent="    ")


def _record(contract: Contract, record: Record) -> Iterator[str]:
    is_total = any(member.required for member in record.members)
    yield f"\n\nclass {record.name}(TypedDict{'' if is_total else ', total=False'}):"
    if record.description:
        yield from (*_docstring(record.description), "")
    for member in record.members:
        text = PYTHON.of(contract, member.schema, record.is_sent)
        text = f"NotRequired[{text}]" if is_total and not member.required else text
        yield f"    {member.name}: {text}"
        if member.description:
            yield from _docstring(member.description)


def render(contract: Contract) -> str:
    lines = [HEAD]
    for name, values in contract.enums.items():
        lines += [f"{name} = Literal[", f"    {PYTHON.values(values)}", "]"]
    for record in contract.sdk_records():
        lines += _record(contract, record)
    return "\n".join([*lines, ""])
