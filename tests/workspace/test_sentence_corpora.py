"""`voxrepro add` with sentences in place of recordings."""

import pytest

from tests.utils.corpus_fixtures import write_beep_table
from tests.utils.grammars import HOME_GRAMMAR
from tests.workspace.helpers import add_to_project, read_files, write_file
from voxrepro import UserError
from voxrepro.workspace.dag import declare_recipe_stages


def test_sentences_get_a_grammar_recipe_and_keep_their_edited_synthesis(project):
    write_file(project.root / "home.yaml", HOME_GRAMMAR)
    recipe = add_to_project(project, "home", like="slurp_whisper", corpus="home.yaml")
    assert recipe.settings.uses_grammar
    assert recipe.corpus.name == "home-generated"
    assert "transcripts" not in [stage.name for stage in declare_recipe_stages(recipe)]

    project.replace_text("params.yaml", "utterances: 400", "utterances: 50")
    write_beep_table(project.root.parent / "recordings")
    recipe = add_to_project(project, "home", corpus="home.yaml", more_corpora=("../recordings/beeps.csv",))
    assert recipe.corpus.entry.sources == ["../recordings/beeps.csv", "home.yaml"]
    assert recipe.corpus.entry.synthesis.utterances == 50
    assert not recipe.corpus.entry.is_generated
    with pytest.raises(UserError, match="answers from a grammar"):
        add_to_project(project, "home", corpus="../recordings/beeps.csv")


def test_table_of_text_is_spoken_in_the_given_language_by_speech_recipes_only(project):
    write_file(
        project.root / "ordres.csv",
        "text,intent,split\n" + "".join(f"allume {split},on,{split}\n" for split in ("train", "valid", "test")),
    )
    synthesis = add_to_project(
        project, "fr", like="slurp_whisper", corpus="ordres.csv", language="French"
    ).corpus.entry.synthesis
    assert (synthesis.language, synthesis.piper_voices) == ("fr", [])
    open_recipe = add_to_project(project, "direct", like="slurp_direct", corpus="ordres.csv", language="fr")
    assert open_recipe.corpus.entry.synthesis.language == "fr"
    norwegian = add_to_project(project, "no", like="slurp_whisper", corpus="ordres.csv", language="Norwegian")
    assert norwegian.settings.tokenizer["language"] == "no"
    with pytest.raises(UserError, match="cannot speak the language 'xx'"):
        add_to_project(project, "unknown", like="slurp_direct", corpus="ordres.csv", language="xx")
    assert add_to_project(project, "text", like="slurp_nlu", corpus="ordres.csv").corpus.entry.synthesis is None


def test_mistake_in_the_grammar_changes_no_file(project):
    write_file(project.root / "home.yaml", HOME_GRAMMAR.replace("<turn> on", "<tun> on"))
    files = read_files(project.root)
    with pytest.raises(UserError, match=r"home\.yaml, line 6: <tun> is not under 'expansion_rules'"):
        add_to_project(project, "home", like="slurp_whisper", corpus="home.yaml")
    assert read_files(project.root) == files
