"""Random sentences from the templates of the TIMIT and Switchboard samples."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np


def sample_sentence(templates: Mapping[str, Any], rng: np.random.Generator) -> str:
    """Return one of `templates["patterns"]`, with each `{category}` replaced by an entry of `templates["words"]`."""
    pattern = rng.choice(templates["patterns"])
    return re.sub(r"{(\w+)}", lambda match: rng.choice(templates["words"][match[1]]), pattern)
