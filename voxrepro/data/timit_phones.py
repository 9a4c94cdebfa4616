"""TIMIT's 61 phones, and their folding to 60, 48 or 39 (Lee and Hon, 1989)."""

from voxrepro.config.recipe import PhoneSet

ALL_PHONES = frozenset(
    """aa ae ah ao aw ax ax-h axr ay b bcl ch d dcl dh dx eh el em en eng epi er ey f g gcl h# hh hv ih ix iy jh k kcl l
    m n ng nx ow oy p pau pcl q r s sh t tcl th uh uw ux v w y z zh""".split()  # noqa: SIM905
)
_SILENCE = "sil"
_GLOTTAL_STOP = "q"
_MAP_61_TO_48 = {
    "ax-h": "ax",
    "axr": "er",
    "em": "m",
    "eng": "ng",
    "hv": "hh",
    "nx": "n",
    "ux": "uw",
    **dict.fromkeys(["bcl", "dcl", "gcl"], "vcl"),
    **dict.fromkeys(["pcl", "tcl", "kcl"], "cl"),
    **dict.fromkeys(["h#", "pau"], _SILENCE),
}
_MAP_48_TO_39 = {
    "ao": "aa",
    "ax": "ah",
    "el": "l",
    "en": "n",
    "ix": "ih",
    "zh": "sh",
    **dict.fromkeys(["cl", "vcl", "epi"], _SILENCE),
}
_FOLDING_MAPS = {60: [], 48: [_MAP_61_TO_48], 39: [_MAP_61_TO_48, _MAP_48_TO_39]}


def fold_phones(phones: str, phone_set: PhoneSet) -> str:
    """Return space-separated `phones`, of `phone_set` or a larger set, mapped to `phone_set`.

    The glottal stop is dropped, and consecutive silences are merged.
    """
    folded_phones: list[str] = []
    for phone in phones.split():
        for folding_map in _FOLDING_MAPS[phone_set]:
            phone = folding_map.get(phone, phone)
        is_repeated_silence = phone == _SILENCE and folded_phones[-1:] == [_SILENCE]
        if phone != _GLOTTAL_STOP and not is_repeated_silence:
            folded_phones.append(phone)
    return " ".join(folded_phones)
