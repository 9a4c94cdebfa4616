"""Room impulse responses for augmentation."""

from voxrepro.corpora.audio_collection import build_collection_format

FORMAT = build_collection_format("room responses", ("real_rirs_isotropic_noises/rir_list",))
