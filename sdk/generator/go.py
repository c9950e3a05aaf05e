"""The Go SDK's types, laid out as gofmt would."""

from collections.abc import Iterator, Sequence

from .contract import NOTICE, RUN_INPUT, Contract, Member, Node, Record, kind_of, referenced

SCALARS = {"string": "string", "number": "float64", "boolean": "bool"}
# encoding/json turns base64 into a []byte, and back.
WORDS = {"base64": "Bytes", "mib": "MiB", "vcpus": "VCPUs"} | {
    word: word.upper()
    for word in ("cpu", "http", "id", "io", "pid", "png", "ttl", "tty", "uid", "gid", "url")
}
INT32_MAX = 2**31 - 1
# These were released with no slice or map, so programs may compare them with ==. A pointer to a
# slice or a map keeps that possible.
COMPARABLE = {"FileReport", "ForkOptions", "Image"}


def _exported(name: str) -> str:
    words = name.replace("-", "_").split("_")
    return "".join(WORDS.get(word, word.capitalize()) for word in words)


def _type(contract: Contract, node: Node) -> str:
    if name := contract.type_name(node):
        return name
    if referenced(node) == "Environment":
        return "Environment"  # It has a method that keeps its values from being printed.
    schema = contract.resolve(node)
    kind, nullable = kind_of(schema)
    if kind == "array":
        return f"[]{_type(contract, schema['items'])}"
    if kind == "object" and schema["additionalProperties"] is True:
        return "map[string]any"
    if kind == "object":
        return f"map[string]{_type(contract, schema['additionalProperties'])}"
    if kind == "integer" and nullable:
        return "*int"
    if kind == "integer":
        return "int" if schema.get("maximum", INT32_MAX + 1) <= INT32_MAX else "int64"
    return SCALARS[kind]


def _field(contract: Contract, record: Record, member: Member) -> tuple[str, str, str]:
    text = _type(contract, member.schema)
    if member.name.endswith("_base64") or member is RUN_INPUT:
        text = "[]byte"
    elif not member.required and contract.is_record(referenced(member.schema)):
        text = f"*{text}"
    elif text == "float64" and not member.required and member.schema.get("minimum") == 0:
        text = f"*{text}"  # 0 is a value of its own, and must not be left out.
    if record.name in COMPARABLE and text.startswith(("[]", "map[")):
        text = f"*{text}"
    tag = member.name if member.required else f"{member.name},omitempty"
    return _exported(member.name), text, f'`json:"{"-" if member is RUN_INPUT else tag}"`'


def _aligned(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "\t" + " ".join(map(str.ljust, row, widths)).rstrip()


def _record(contract: Contract, record: Record) -> Iterator[str]:
    role = "sent to" if record.is_sent else "received from"
    yield f"\n// {record.name} is {role} the API. {record.description}".rstrip()
    yield f"type {record.name} struct {{"
    # gofmt restarts its alignment of columns after a comment.
    rows: list[tuple[str, str, str]] = []
    for member in record.members:
        values = member.schema.get("enum", ())
        comment = member.description + (f" One of: {', '.join(values)}." if values[1:] else "")
        if comment:
            yield from (*_aligned(rows), f"\t// {comment.strip()}")
            rows = []
        rows.append(_field(contract, record, member))
    yield from (*_aligned(rows), "}")


def render(contract: Contract) -> str:
    lines = [f"// {NOTICE}", "", "package sbx"]
    for name, values in contract.enums.items():
        lines += [f"\n// {name} is one of the values below, or one that a later server adds."]
        lines += [f"type {name} string", "", "const ("]
        lines += _aligned([(name + _exported(value), name, f'= "{value}"') for value in values])
        lines += [")"]
    for record in contract.sdk_records():
        lines += _record(contract, record)
    return "\n".join([*lines, ""])
