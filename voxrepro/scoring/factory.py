"""Selection of the scoring task for a target type and a corpus."""

from collections.abc import Sequence
from pathlib import Path

from voxrepro.config.recipe import TargetType
from voxrepro.data.corpus_facts import CorpusFacts
from voxrepro.data.manifest import Utterance
from voxrepro.data.text_normalization import is_unspaced_text
from voxrepro.scoring.asr_task import ASRTask, Hub5Task, SwitchboardTask
from voxrepro.scoring.phone_task import PhoneTask
from voxrepro.scoring.slu_task import SLUTask
from voxrepro.scoring.task import Task
from voxrepro.scoring.transcript_task import TranscriptTask


def create_task(
    target: TargetType, facts: CorpusFacts, glm_path: Path | None = None, references: Sequence[Utterance] = ()
) -> Task:
    """Return the task that scores `target`. Only Switchboard's test split requires `glm_path`.

    The headline metrics depend on whether `references`, the utterances to be scored, have slots and spaced words.
    """
    if target == "semantics":
        has_slots = not references or any(utterance.entities for utterance in references)
        return SLUTask(has_slots=has_slots, ignores_case=not facts.is_benchmark)
    if target == "phones":
        return PhoneTask(is_timit=facts.scoring == "timit")
    if facts.scoring == "hub5":
        return Hub5Task(glm_path) if glm_path else SwitchboardTask()
    if facts.is_benchmark:
        return ASRTask()
    return TranscriptTask(is_unspaced=is_unspaced_text(" ".join(utterance.text for utterance in references)))


def get_off_the_shelf_facts(facts: CorpusFacts) -> CorpusFacts:
    """Return the facts that score an off-the-shelf model, whose punctuation a benchmark would count as errors."""
    return facts if facts.scoring == "hub5" else facts.model_copy(update={"is_benchmark": False})
