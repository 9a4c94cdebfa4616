"""Synthesize speech for the sentences of a corpus."""

from voxrepro.corpora.sentence_sources import read_sentence_graph
from voxrepro.synthetic.piper import fetch_voice
from voxrepro.synthetic.spoken_sentences import generate_spoken_sentences
from voxrepro.utils.resume_state import track_completion
from voxrepro.utils.terminal import open_progress_bar
from voxrepro.workspace.layout import Corpus
from voxrepro.workspace.pinning import require_pinned_source
from voxrepro.workspace.stage_runner import StageRun, run_stage


def main(corpus: Corpus, run: StageRun) -> None:
    config = corpus.entry.synthesis
    assert config
    require_pinned_source(run.workspace, corpus)
    sources = corpus.list_sources()[corpus.entry.recording_source_count :]
    graph = read_sentence_graph(sources, corpus.entry.columns, config.language)
    require_pinned_source(run.workspace, corpus)  # again, for an edit while it was read
    voices = [fetch_voice(voice, run.workspace.main_root) for voice in config.piper_voices]
    output_directory = run.get_staged_path(corpus.speech_directory)
    with track_completion(run.resume_directory), open_progress_bar() as progress:
        generate_spoken_sentences(graph, config, voices, output_directory, run.resume_directory, progress)


if __name__ == "__main__":
    run_stage(main)
