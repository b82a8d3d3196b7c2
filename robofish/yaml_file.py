"""Read a YAML file that a person wrote."""

from collections.abc import Hashable
from pathlib import Path
from typing import Any

import yaml

from tracking.errors import InputError

MAX_BYTES = 100_000


def read_yaml(path: Path) -> dict[str, Any]:
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is larger than {MAX_BYTES:,} bytes")
    try:
        values = yaml.load(path.read_bytes(), _StrictLoader)
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        raise InputError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None
    if not isinstance(values, dict):
        raise InputError(f"{path} holds no settings; `robofish init` writes an example")
    return values


class _StrictLoader(yaml.SafeLoader):
    """PyYAML would let a repeated key silently replace the first, and expands aliases without limit."""

    def compose_node(self, parent: Any, index: Any) -> Any:
        if self.check_event(yaml.AliasEvent):
            raise yaml.YAMLError("aliases (*name) are not supported; write the value out")
        return super().compose_node(parent, index)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        keys = [key.value for key, _ in node.value]
        for i, (key, _) in enumerate(node.value):
            if key.value in keys[:i]:
                raise yaml.YAMLError(f"line {key.start_mark.line + 1} sets {key.value} a second time")
        return super().construct_mapping(node, deep)
