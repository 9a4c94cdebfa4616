"""The names and codes of Whisper's languages. transformers lists them, and is imported late, since that is slow."""


def list_language_codes() -> list[str]:
    """Return the codes in the order of Whisper's language tokens."""
    from transformers.models.whisper.tokenization_whisper import LANGUAGES

    return list(LANGUAGES)


def get_language_code(language: str) -> str:
    """Return fr for French, FR or <|fr|>. An unknown `language` is returned in lower case."""
    from transformers.models.whisper.tokenization_whisper import TO_LANGUAGE_CODE

    name = language.lower().strip("<|>")
    return str(TO_LANGUAGE_CODE.get(name, name))
