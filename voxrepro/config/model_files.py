"""The names of the files in a model directory."""

CONFIG_FILE = "config.json"
WEIGHTS_FILE = "model.safetensors"
TOKENIZER_FILE = "tokenizer.json"
DECODE_FILE = "decode.json"
DOMAIN_FILE = "domain.safetensors"  # statistics of the training embeddings, for the confidence
FINGERPRINTS_FILE = "fingerprints.parquet"  # of the training data; not needed for inference
CARD_FILE = "MODEL_CARD.md"  # DVC tracks it, and so would overwrite an edit
README_FILE = "README.md"  # a copy of CARD_FILE, until the user edits it
# Each of these subdirectories has its own CONFIG_FILE.
LANGUAGE_MODEL_DIRECTORY = "language_model"
TEXT_MODEL_DIRECTORY = "text_model"
