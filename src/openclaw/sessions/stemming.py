"""The other forms of a word, by the Snowball stemmers of the languages that a store has."""

import re
import threading
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any
from unicodedata import name, normalize

# A store has a language if its messages have these words, none of which is usual in English.
_MARKERS = {
    "basque": "ez dago dira hau zer naiz",
    "catalan": "els amb aixo molt pero dels aquest",
    "czech": "jsem jsou neni jako ktery nebo jsme",
    "danish": "og ikke jeg det hvad meget",
    "dutch": "het een niet zijn ik voor naar ook",
    "esperanto": "estas kaj kiu tio estis ankau",
    "estonian": "ei oli kui aga mida olen vaga",
    "finnish": "ja ei etta ovat mutta olen kuin",
    "french": "les des une sont dans avec je le du pas nous",
    "german": "und der das ist sind nicht ein eine ich auf",
    "hungarian": "az egy nem hogy vagy csak",
    "indonesian": "yang tidak saya ini itu dengan",
    "irish": "agus bhi leis",
    "italian": "che il gli della sono di nel una",
    "lithuanian": "ir yra kad tai buvo labai",
    "norwegian": "og ikke jeg det hva veldig",
    "polish": "nie sie jest jak ale czy sa",
    "portuguese": "nao uma que estao voce sao",
    "romanian": "si este sunt pentru nu cu",
    "serbian": "je nije koji ali што није сам",
    "sesotho": "ke hore empa haholo",
    "spanish": "el los las que una por del estan muy",
    "swedish": "och inte jag det att ett mycket",
    "turkish": "bir bu icin degil cok ile",
}
MARKERS = sorted({word for words in _MARKERS.values() for word in words.encode().split()})
_BY_SCRIPT = {
    "LATIN": ("english",),
    "ARABIC": ("arabic", "persian"),
    "ARMENIAN": ("armenian",),
    "CYRILLIC": ("russian",),
    "DEVANAGARI": ("hindi", "nepali"),
    "GREEK": ("greek",),
    "HEBREW": ("yiddish",),
    "TAMIL": ("tamil",),
}
# What the stemmers of these languages take off the front of a word.
_PREFIXES = {
    "arabic": ("ال", "وال", "بال", "لل", "و", "ب"),
    "indonesian": ("di", "ke", "ter", "ber", "per", "me", "mem", "men", "meng", "pem", "pen"),
}
_WORD_CHARS_MIN, _FORMS_MAX = 3, 32
# Our words have lost their accents, but the stemmers know these endings only with them.
_ACCENTS = {
    "french": [("e(?=es?$)", "é")],
    "polish": [("ow$", "ów")],
    "portuguese": [("cao$", "ção"), ("coes$", "ções")],
    "russian": [("(?<=[аеоуыэюяи])и", "й")],
}
_local = threading.local()


def languages_of(is_common: Callable[[Sequence[bytes]], bool]) -> list[str]:
    """`is_common` says whether some words, taken together, are in a fair share of the messages."""
    return [language for language, words in _MARKERS.items() if is_common(words.encode().split())]


def script_of(word: bytes) -> str:
    """Empty for a word that has no other forms, such as a number or a Chinese character."""
    text = word.decode()
    if len(word) < _WORD_CHARS_MIN or len(text) == 1 or any(map(str.isdigit, text)):
        return ""
    script = name(text[0], "").partition(" ")[0]
    return script if script in _BY_SCRIPT else ""


def other_forms(
    word: bytes, languages: Collection[str], starting_with: Callable[[str], Iterable[str]]
) -> list[bytes]:
    """The known words with the same stem. `starting_with` lists known words, commonest first."""
    text, script = word.decode(), script_of(word)
    forms: dict[str, None] = {}
    others = languages if script == "LATIN" else {"serbian"}.intersection(languages)
    for language in (*_BY_SCRIPT[script], *(others if script in ("LATIN", "CYRILLIC") else ())):
        (stem,) = _stems(language, [text])
        for prefix in _prefixes(language, text, stem):
            candidates = list(starting_with(prefix))
            stems = _stems(language, candidates)
            forms |= {
                each: None for each, own in zip(candidates, stems, strict=True) if own == stem
            }
    return [form.encode() for form in forms if form != text][:_FORMS_MAX]


def _prefixes(language: str, word: str, stem: str) -> list[str]:
    """What every word with this stem starts with."""
    if language in _PREFIXES:
        return [prefix + stem for prefix in ("", *_PREFIXES[language])]
    shared = next(stem[:n] for n in reversed(range(len(stem) + 1)) if word.startswith(stem[:n]))
    # A stemmer may have changed the last letter, as in "tries" and "hoping".
    is_changeable = len(shared) > _WORD_CHARS_MIN or shared.endswith(("e", "i", "y"))
    shared = shared[:-1] if is_changeable else shared
    return [shared] if len(shared) > 1 else []


def _stems(language: str, words: list[str]) -> list[str]:
    stemmers: dict[str, Any] = _local.__dict__  # A stemmer must not be shared between threads.
    if language not in stemmers:
        import Stemmer  # Most searches find enough without it.

        stemmers[language] = Stemmer.Stemmer(language, 0)
    for bare, accented in _ACCENTS.get(language, ()):
        restore = re.compile(bare).sub
        words = [restore(accented, word) for word in words]
    if language == "tamil":
        words = [normalize("NFC", word) for word in words]
    stems: list[str] = stemmers[language].stemWords(words)
    return stems
