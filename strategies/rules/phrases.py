"""A set of features as plain English: "a bidirectional GRU with a dynamic time axis"."""

from seqfuzz.strategies.features import CELLS, F, Features, ordered
from seqfuzz.strategies.rules.table import MIXERS, RULES, most_specific
from seqfuzz.strategies.text import listed

_ADJECTIVES = {feature: rule.adjective for feature, rule in RULES.items() if rule.adjective}
_NOUNS = {feature: rule.noun for feature, rule in RULES.items() if rule.noun}
_VOWEL_SOUNDS = ("a", "e", "i", "o", "u", "LSTM", "RNN")


def in_words(features: Features) -> str:
    noun = next((words for feature, words in _NOUNS.items() if feature in features), "model")
    telling = [f for f in most_specific(features) if f is not F.FLOAT32]
    # The noun is the first of its kind. Any other kind of block is named after it.
    others = [
        f for f in ordered({*telling, *features.intersection((*CELLS, *MIXERS))}) if f in _NOUNS
    ]
    subject = " ".join([*(_ADJECTIVES[f] for f in telling if f in _ADJECTIVES), noun])
    parts = [_with_article(_NOUNS[f]) for f in others if _NOUNS[f] != noun]
    parts += [RULES[f].words or f for f in telling if f not in _ADJECTIVES and f not in _NOUNS]
    return _with_article(subject) + (f" with {listed(parts)}" if parts else "")


def _with_article(words: str) -> str:
    return f"{'an' if words.startswith(_VOWEL_SOUNDS) else 'a'} {words}"
