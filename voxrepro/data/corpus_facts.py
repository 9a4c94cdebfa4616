"""Corpus metadata, stored beside the manifests so that later stages never branch on a format's name."""

from typing import Literal

from voxrepro.config.base import Config


class CorpusFacts(Config):
    """The properties of a corpus format that affect scoring, reporting and downloading."""

    title: str = ""
    # timit: phones are folded, and scored on 39. hub5: noise tags are not scored, and the test split has NIST's rules.
    scoring: Literal["plain", "timit", "hub5"] = "plain"
    id_key: str = "id"  # the key under which a predictions file identifies an utterance
    may_embed_audio: bool = False  # whether the license allows recordings in the HTML report
    is_benchmark: bool = False  # a published corpus with standard splits, as opposed to a user's own data
    is_licensed: bool = False  # its license forbids redistribution, also of the labels
    download_restriction: str | None = None  # why it cannot be downloaded
