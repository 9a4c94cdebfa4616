"""The naming rule: a function's name starts with a verb and goes on with a noun."""

import ast

import pytest

from tests.utils.presets import ROOT

# Add a verb here if none of these is the right one.
VERBS = """
accumulate add advance align allocate annotate append apply assert assign attend augment average bootstrap broadcast
build cache calibrate call capture cast check checkout clean clear clip close collate collect combine commit compare
compile compute concatenate configure convert copy count create crop declare decode decompress deduplicate delete
describe detect disable discard download drop dump edit emit emulate enable encode enter escape estimate evaluate expand
export extend extract fetch fill filter find finish fit flatten flush fold format freeze gather generate get group
handle has hash ignore import init initialize insert install interpolate is iterate join keep kill label launch learn
limit list load locate lock log make map mark mask match matches measure merge migrate mix move normalize open order
override overwrite pack pad parse pin plan pool precompute predict prepare print process project prune publish quantize
raise rank read receive recognize record reduce register reject remove render reorder repeat replace replay report
require resample reset resolve restore resume reverse rewrite run sample save scale score search select send serialize
serve set shard shift shrink shuffle simulate skip sort split stack start stop store strip subsample sum summarize
suppress sync synthesize time tokenize trace track train transcribe transfer transform translate trim truncate tune
unload unpack unpad update uppercase use uses validate verify wait walk warn wrap write
"""
# The names that a library defines, and those of the Python interface.
EXCEPTIONS = (
    "forward backward state_dict train step to emit do_GET main load predict readable seekable seek readinto transpose"
)
SOURCE_PATHS = sorted(
    path.relative_to(ROOT)
    for directory in ("voxrepro", "stages", "benchmarks", "tests")
    for path in (ROOT / directory).rglob("*.py")
)


def find_misnamed_functions(source):
    """Properties are attributes, and so have nouns for names."""
    names = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.FunctionDef) and not node.name.startswith(("__", "test_")):
            verb, _, noun = node.name.lstrip("_").removeprefix("all_").partition("_")
            is_property = any(ast.unparse(decorator).endswith("property") for decorator in node.decorator_list)
            if not (is_property or node.name in EXCEPTIONS.split() or (verb in VERBS.split() and noun)):
                names.append(node.name)
    return names


@pytest.mark.parametrize("directory", ["voxrepro", "stages", "benchmarks", "tests"])
def test_function_names_are_a_verb_and_a_noun(directory):
    paths = [path for path in SOURCE_PATHS if path.parts[0] == directory]
    names = {str(path): find_misnamed_functions((ROOT / path).read_text(encoding="utf-8")) for path in paths}
    assert {path: misnamed for path, misnamed in names.items() if misnamed} == {}


def test_a_noun_or_a_bare_verb_is_misnamed():
    source = "def status(): ...\ndef _read(): ...\ndef get_status(): ...\n@property\ndef size(self): ..."
    assert find_misnamed_functions(source) == ["status", "_read"]
