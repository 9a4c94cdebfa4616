"""NIST's global mapping (GLM) files: rewrite rules that normalize spellings, hesitations and contractions."""

import re
from collections import defaultdict
from pathlib import Path
from typing import Literal, NamedTuple

from voxrepro.data.nist.lattice import uppercase_ascii
from voxrepro.data.text_files import read_text
from voxrepro.utils.errors import UserError

_RULE = re.compile(r"(.+?)=>(.*?)(?:/([^/]*)__([^/]*))?")
_SECTION_HEADER = re.compile(r';;\s+INPUT_DEPENDENT_APPLICATION\s*=\s*"([^"]*)"')
_OPTION = re.compile(r"""\*\s*(copy_no_hit|case_sensitive)\s*=?\s*['"](\w)""", re.IGNORECASE)
_INNER_HYPHEN = re.compile(r"(?<=[^( ])-(?=[^) ])")
_OPTIONAL_WORDS = re.compile(r"\(([^()]*)\)")
_PREFIX_LENGTH = 3  # characters by which candidate rules are looked up


class _Rule(NamedTuple):
    source: str
    replacement: str
    left_context: str
    right_context: str


class GLMRewriter:
    """The rules of a GLM file that apply to one file format, on the reference or the hypothesis side."""

    def __init__(self, path: Path, file_format: Literal["trn", "stm", "ctm"], side: Literal["ref", "hyp"]) -> None:
        self._rules_by_first_character: dict[str, list[_Rule]] = defaultdict(list)
        self._rules_by_prefix: dict[str, list[_Rule]] = {}  # a cache
        options = {"copy_no_hit": True, "case_sensitive": False}
        is_section_active = True
        has_rules = False
        for line_number, line in enumerate(read_text(path).splitlines(), start=1):
            content = line.partition(";;")[0].strip()
            if header := _SECTION_HEADER.match(line):
                is_section_active = any(name in header[1].lower() for name in (file_format, side))
            elif option := _OPTION.match(content):
                options[option[1].lower()] = option[2].upper() in "TY"
            elif rule := _parse_rule(content, options["case_sensitive"]):
                has_rules = True
                if is_section_active:
                    self._rules_by_first_character[rule.source[0]].append(rule)
            elif content and not content.startswith("*"):
                raise UserError(
                    f"{path}, line {line_number} is not a GLM rule. Expected OLD => NEW, or OLD => NEW / LEFT __ RIGHT"
                )
        if not has_rules:
            raise UserError(f"{path} contains no rules. Pass a GLM file, such as en20000405_hub5.glm.")
        self._is_unmatched_text_copied = options["copy_no_hit"]

    def __call__(self, text: str) -> str:
        """Return `text` as Hub5 scoring rewrites it: uppercased, mapped by the rules, and then split at hyphens.

        Raises ValueError if its parentheses are nested or unbalanced.
        """
        if re.search("[()]", _OPTIONAL_WORDS.sub("", text)):
            raise ValueError("its parentheses are nested or unbalanced")
        text = " ".join(uppercase_ascii(text).split())
        text = f" {text} ".replace("(", "( ").replace(")", " )")  # the rules match a word boundary as a space
        text = _INNER_HYPHEN.sub(" ", self._apply_rules(text))
        return _OPTIONAL_WORDS.sub(lambda match: " ".join(f"({word})" for word in match[1].split()), text).strip()

    def _apply_rules(self, text: str) -> str:
        """Rules match characters, not words. The first match at a position wins, and its output is not rescanned."""
        parts = []
        position = 0
        while position < len(text):
            candidates = self._get_candidate_rules(text[position : position + _PREFIX_LENGTH])
            for source, replacement, left_context, right_context in candidates:
                if text.startswith(source + right_context, position) and text.endswith(left_context, 0, position):
                    parts.append(replacement)
                    position += len(source)
                    break
            else:
                if self._is_unmatched_text_copied:
                    parts.append(text[position])
                position += 1
        return "".join(parts)

    def _get_candidate_rules(self, prefix: str) -> list[_Rule]:
        if prefix not in self._rules_by_prefix:
            rules = self._rules_by_first_character[prefix[0]]
            self._rules_by_prefix[prefix] = [rule for rule in rules if prefix.startswith(rule.source[:_PREFIX_LENGTH])]
        return self._rules_by_prefix[prefix]


def _parse_rule(text: str, is_case_sensitive: bool) -> _Rule | None:
    """Return None if `text` is not a rule, or if its source is empty."""
    match = _RULE.fullmatch(text)
    if not match or not _strip_quotes(match[1]):
        return None
    rule = _Rule(*map(_strip_quotes, match.groups("")))
    return rule if is_case_sensitive else _Rule(*map(uppercase_ascii, rule))


def _strip_quotes(field: str) -> str:
    field = field.strip()
    is_quoted = len(field) > 1 and field[0] + field[-1] in ("[]", "''", '""')
    return field[1:-1] if is_quoted else field
