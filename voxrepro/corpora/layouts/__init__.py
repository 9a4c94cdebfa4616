"""The layouts of other toolkits and of public corpora. Each module maps its layout onto the rows of a table."""

# Module names in the order of detection: a layout comes before any other whose test it would also pass.
LAYOUT_NAMES = (
    "kaldi",
    "common_voice",
    "lhotse",
    "nemo",
    "speechbrain",
    "huggingface",
    "rasa",
    "split_tables",
    "librispeech",
    "transcript_files",
    "class_directories",
    "hassil",
)
