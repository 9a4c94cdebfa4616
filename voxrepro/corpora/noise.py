"""Background noise for augmentation."""

from voxrepro.corpora.audio_collection import build_collection_format

FORMAT = build_collection_format(
    "noise", ("pointsource_noises/noise_list", "real_rirs_isotropic_noises/noise_list"), max_seconds=3600
)
