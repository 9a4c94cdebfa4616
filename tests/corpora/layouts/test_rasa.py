import pytest

from tests.corpora.layouts.writers import write_text
from voxrepro.corpora import detect_format
from voxrepro.corpora.reading import detect_input_type, read_corpus
from voxrepro.data.semantics import Entity
from voxrepro.utils.errors import UserError

NLU = """version: "3.1"
nlu:
- intent: no
  examples: |
    - no: thanks # really
    # a comment

    - -5 is wrong
- synonym: thai
  examples: |
    - siamese
- intent: 007
  examples:
  - text: |
      find [thai](cuisine) food
    metadata: {sentiment: neutral}
stories:
- story: refusal
  steps:
  - intent: no
"""


def read_examples(path):
    utterances = read_corpus([path], "text", default_split="test")["test"]
    return [(utterance.text, utterance.intent, utterance.entities) for utterance in utterances]


def test_examples_of_intents_are_read_as_written(tmp_path):
    path = write_text(tmp_path / "nlu.yml", NLU)
    assert (detect_format(path), detect_input_type([path])) == ("rasa", "text")
    assert read_examples(path) == [
        ("no: thanks # really", "no", ()),
        ("-5 is wrong", "no", ()),
        ("find thai food", "007", (Entity("cuisine", "thai"),)),
    ]


def test_a_project_gives_the_files_of_its_data_directory(tmp_path):
    for name in ("data/nlu.yml", "data/topics/faq.yaml", "train_test_split/test_data.yml"):
        write_text(tmp_path / name, f"nlu:\n- intent: greet\n  examples: |\n    - {name}\n")
    write_text(tmp_path / "domain.yml", "intents:\n- greet\n")
    assert [text for text, _, _ in read_examples(tmp_path)] == ["data/nlu.yml", "data/topics/faq.yaml"]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("  examples: |\n    - hi\n    hello", r"line 5: the example 'hello' has no '- ' before it\. Add"),
        ("  examples: >\n    - hi\n    - hello", r"line 3: 'examples' is not a block of lines\. Write"),
        ("  examples: |\n    - hi\n  intent: bye\n  examples: |\n    - bye", r"line 5: the key 'intent' is repeated"),
        ("  examples:\n  - note: hi", r"line 4: the example has no 'text'\. Add"),
        ("- examples: |\n    - hi", r"line 2: the item lacks 'intent' or 'examples'\. Add"),
        ("\texamples: |\n    - hi", r"line 3 is not valid YAML .* Check the indentation"),
    ],
)
def test_malformed_file_is_named_with_its_line(tmp_path, body, message):
    with pytest.raises(UserError, match=f"nlu.yml, {message}"):
        read_examples(write_text(tmp_path / "nlu.yml", f"nlu:\n- intent: greet\n{body}\n"))
