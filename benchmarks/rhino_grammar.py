"""Convert Picovoice's coffee grammar to HassIL's format: python -m benchmarks.rhino_grammar RHINO.yaml HASSIL.yaml

It converts the syntax of Rhino that this grammar uses: `[a, b]` for alternatives, and `$list:slot` for a slot.
"""

import json
import re
import sys
from pathlib import Path

from voxrepro.config.base import read_yaml


def convert_expression(expression: str) -> str:
    template = re.sub(r"\[(.*?)\]", lambda match: f"({match[1].replace(', ', '|')})", expression)
    return re.sub(r"\$(\w+):(\w+)", r"{\1:\2}", template)


def convert_grammar(rhino_path: Path, hassil_path: Path) -> None:
    context = read_yaml(rhino_path)["context"]
    grammar = {
        "language": "en",
        "intents": {
            intent: {"data": [{"sentences": list(map(convert_expression, expressions))}]}
            for intent, expressions in context["expressions"].items()
        },
        "lists": {name: {"values": values} for name, values in context["slots"].items()},
    }
    with hassil_path.open("x", encoding="utf-8") as file:
        json.dump(grammar, file, indent=2)  # JSON is valid YAML


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    convert_grammar(Path(sys.argv[1]), Path(sys.argv[2]))
