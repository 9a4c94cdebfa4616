"""The audit's file: a finding for every utterance, and a digest of the labels that they are about."""

import hashlib
from typing import Literal

from pydantic import BaseModel

from voxrepro.data.generated_speech import GENERATED_PREFIX
from voxrepro.data.manifest import SPLITS, Splits
from voxrepro.data.prepared_corpus import RecipeData
from voxrepro.scoring.task import AlignedPair

FindingKind = Literal["intent", "slots", "transcript", "phones"]


class Finding(BaseModel):
    """An utterance's label beside the one that a model proposes. They are equal if the model agrees."""

    id: str
    split: str
    kind: FindingKind  # the part of the annotation that `label` and `proposed` show
    label: str
    proposed: str
    score: float  # in nats; higher is more suspect
    text: str
    notes: list[str] = []
    alignment: list[AlignedPair] = []  # of the label with the proposal, if they differ

    @property
    def is_suspect(self) -> bool:
        return bool(self.alignment or self.notes)


class Audit(BaseModel):
    """The schema of audit.json."""

    labels_digest: str
    uses_final_model: bool = False  # for lack of the early one
    findings: list[Finding]  # most suspect first


def load_audited_splits(data: RecipeData) -> Splits:
    """Return every usable utterance, including the training sentences that the recipe drops.

    Synthesized speech is left out, since its labels come from its grammar.
    """
    config = data.config.model_copy(update={"drop_held_out_sentences": False})
    unfiltered_data = RecipeData(config, data.corpus)
    return {
        split: [
            utterance
            for utterance in unfiltered_data.load_utterances(split)
            if not (utterance.problem or utterance.id.startswith(GENERATED_PREFIX))
        ]
        for split in SPLITS
    }


def compute_labels_digest(data: RecipeData) -> str:
    """Return a digest of the manifests, and of the settings that select their labels."""
    digest = hashlib.sha256(data.config.model_dump_json().encode())
    for split in SPLITS:
        digest.update(data.corpus.get_manifest_path(split).read_bytes())
    return digest.hexdigest()
