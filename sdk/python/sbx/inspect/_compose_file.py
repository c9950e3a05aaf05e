"""The syntax of a compose file: YAML, variables, and the spelling of values.

Inspect's own parser knows no variables, and lacks common keys such as a build's args."""

import os
import re
import shlex
from collections.abc import Collection, Mapping
from decimal import Decimal
from pathlib import Path
from typing import Any

import yaml
from dotenv import dotenv_values

from ._plan import SetupError

LARGEST_FILE_BYTES = 1 << 20
NAME = r"[A-Za-z_][A-Za-z0-9_]*"
NUMBER = r"(?:[0-9]{1,18}(?:\.[0-9]{0,18})?|\.[0-9]{1,18})"
TOKEN = re.compile(rf"\$\$|\$({NAME})|\$\{{({NAME})(\}}|:?[-?+])|\$\{{|[{{}}]")
SECONDS_IN = {"h": 3600, "ms": 1e-3, "us": 1e-6, "ns": 1e-9, "m": 60, "s": 1}


class _Loader(yaml.SafeLoader):
    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        """PyYAML lets a repeated key replace the first, which may have been a restriction."""
        node = super().compose_mapping_node(anchor)
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                if key.value in seen:
                    raise SetupError(f"line {key.start_mark.line + 1} repeats the key {key.value}")
                seen.add(key.value)
        return node


def _construct_text(loader: _Loader, node: Any) -> str:
    return str(loader.construct_scalar(node))


# Every value stays the text that was written. YAML would make 3.10 into 3.1, and no into False.
for _kind in ("bool", "int", "float", "timestamp", "value"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_kind}", _construct_text)


def load(path: Path) -> Any:
    if path.stat().st_size > LARGEST_FILE_BYTES:
        raise SetupError(f"the file has more than {LARGEST_FILE_BYTES} bytes")
    try:
        with path.open("rb") as file:
            return yaml.load(file, _Loader)
    except (yaml.YAMLError, RecursionError) as error:
        raise SetupError(f"it is not valid YAML: {error}") from None


def with_text_values(value: Any) -> Any:
    """Makes Python's values into what load() gives."""
    if isinstance(value, Mapping):
        return {key: with_text_values(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [with_text_values(item) for item in value]
    if isinstance(value, bool):
        return str(value).lower()
    return None if value is None else str(value)


def mentions(document: Any, prefix: str) -> bool:
    """Whether a variable that starts with the prefix is used outside the comments."""
    return prefix in yaml.safe_dump(document)


def read_env_file(path: Path) -> dict[str, str]:
    try:
        values = dotenv_values(path, encoding="utf-8-sig")
    except UnicodeError:
        raise SetupError(f"{path} is not UTF-8") from None
    return {name: value for name, value in values.items() if value is not None}


class Variables:
    """Those of a sample, then those of the process, and then those of the folder's .env."""

    def __init__(self, folder: Path, of_sample: Mapping[str, str]) -> None:
        self.values = {**read_env_file(folder / ".env"), **os.environ, **of_sample}
        self.unset: set[str] = set()

    def expand(self, text: str) -> str:
        try:
            return self._expand(text, 0, is_nested=False, is_used=True)[0]
        except RecursionError:
            raise SetupError("its variables are nested too deeply") from None

    def _expand(self, text: str, at: int, *, is_nested: bool, is_used: bool) -> tuple[str, int]:
        """Expands up to the end, or up to the brace that closes a nested text."""
        result, open_braces = "", 0
        while token := TOKEN.search(text, at):
            result += text[at : token.start()]
            at = token.end()
            name, operator = token[1] or token[2], token[3]
            if token[0] == "}" and is_nested and open_braces == 0:
                return result, at
            if token[0] == "${":
                raise SetupError("a variable is written as ${NAME} or ${NAME:-default}")
            if not name:
                open_braces += {"{": 1, "}": -1}.get(token[0], 0)
                result += token[0][0]
            elif operator in (None, "}"):
                if is_used and name not in self.values:
                    self.unset.add(name)
                result += self.values.get(name, "")
            else:
                value, at = self._choose(name, operator, text, at, is_used)
                result += value
        if is_nested:
            raise SetupError("a variable lacks its closing '}'")
        return result + text[at:], len(text)

    def _choose(
        self, name: str, operator: str, text: str, at: int, is_used: bool
    ) -> tuple[str, int]:
        value = self.values.get(name)
        is_set = bool(value) if operator.startswith(":") else value is not None
        takes_operand = is_set if operator.endswith("+") else not is_set
        operand, at = self._expand(text, at, is_nested=True, is_used=is_used and takes_operand)
        if is_used and takes_operand and operator.endswith("?"):
            raise SetupError(f"the variable {name} is required: {operand}")
        return (operand if takes_operand else value or ""), at


class Value:
    """A value of the file. It knows where it is, so each refusal can name its key."""

    def __init__(self, raw: Any, where: str, variables: Variables | None) -> None:
        self.raw = raw
        self.where = where
        self._variables = variables

    def __bool__(self) -> bool:
        return self.raw not in (None, [], {})

    def __getitem__(self, key: str) -> "Value":
        return self._child(self._mapping().get(key), key)

    def __contains__(self, key: str) -> bool:
        """Whether the key is written, even with no value."""
        return key in self._mapping()

    def _child(self, raw: Any, key: str) -> "Value":
        return Value(raw, f"{self.where}.{key}" if self.where else key, self._variables)

    def _mapping(self) -> dict[Any, Any]:
        if self and not isinstance(self.raw, dict):
            raise self.refusal("must be a mapping")
        return self.raw or {}

    def refusal(self, reason: str) -> SetupError:
        return SetupError(f"{self.where or 'the file'}: {reason}")

    def members(self) -> dict[str, "Value"]:
        return {str(key): self._child(raw, str(key)) for key, raw in self._mapping().items()}

    def allow_only(self, keys: Collection[str], advice: Mapping[str, str] | None = None) -> None:
        """Refuses every other key, because any of them could be a restriction."""
        for key, value in self.members().items():
            if key not in keys and not key.startswith("x-") and value:
                reason = (advice or {}).get(key, "Remove it, or use another provider.")
                raise value.refusal(f"sbx cannot honour this key. {reason}")

    def items(self) -> list["Value"]:
        """A single value counts as a list of one."""
        if not isinstance(self.raw, list):
            return [self] if self else []
        return [Value(raw, self.where, self._variables) for raw in self.raw]

    def text(self, default: str | None = None) -> str:
        if self.raw is None and default is not None:
            return default
        if not isinstance(self.raw, str):
            raise self.refusal("must be a single value")
        try:
            return self._variables.expand(self.raw) if self._variables else self.raw
        except SetupError as error:
            raise self.refusal(str(error)) from None

    def texts(self) -> list[str]:
        return [item.text() for item in self.items()]

    def words(self) -> list[str]:
        if isinstance(self.raw, list):
            return self.texts()
        try:
            return shlex.split(self.text())
        except ValueError as error:
            raise self.refusal(str(error)) from None

    def flag(self, default: bool = False) -> bool:
        word = self.text(str(default)).lower()
        if word not in ("true", "yes", "on", "false", "no", "off"):
            raise self.refusal("must be true or false")
        return word in ("true", "yes", "on")

    def number(self, default: str | None = None) -> float:
        if not re.fullmatch(NUMBER, text := self.text(default)):
            raise self.refusal(f"{text!r} is not a number, such as 1.5")
        return float(text)

    def mebibytes(self) -> int:
        """Rounds down. Docker's units are powers of 1024, however they are spelt."""
        match = re.fullmatch(rf"({NUMBER}) ?(?:([kmgt])i?)?b?", self.text().lower())
        if not match:
            raise self.refusal(f"{self.text()!r} is not a size, such as 512m or 2g")
        power = " kmgt".index(match[2] or " ")
        return int(Decimal(match[1]) * 1024**power) >> 20

    def seconds(self, default: str | None = None) -> float:
        part = rf"({NUMBER})({'|'.join(SECONDS_IN)})"
        if not re.fullmatch(rf"0|(?:{part})+", text := self.text(default)):
            raise self.refusal(f"{text!r} is not a time, such as 30s or 1m30s")
        return sum(float(number) * SECONDS_IN[unit] for number, unit in re.findall(part, text))

    def assignments(self) -> dict[str, str]:
        """Reads NAME=VALUE or a mapping. A name with no value passes a variable on."""
        pairs: dict[str, str | None] = {}
        if isinstance(self.raw, dict):
            for name, value in self.members().items():
                pairs[name] = None if value.raw is None else value.text()
        else:
            for name, equals, text in (each.partition("=") for each in self.texts()):
                pairs[name] = text if equals else None
        known = self._variables.values if self._variables else {}
        passed_on = {name: known[name] for name in pairs if name in known}
        return passed_on | {name: text for name, text in pairs.items() if text is not None}
