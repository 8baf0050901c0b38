"""The page of features."""

from seqfuzz.fuzz.manual.writing import described, meanings, page_of, table
from seqfuzz.strategies.features import TOPICS, Feature
from seqfuzz.strategies.rules.table import RULES


def page() -> str:
    said, parts = meanings(Feature), [described(Feature)]
    for topic, features in TOPICS.items():
        rows = ([f"`{f}`", said[f.name], ", ".join(RULES[f].implies)] for f in features)
        parts += [f"## {topic}", table(["Feature", "Meaning", "Implies"], rows)]
    return page_of("Features", "`strategies/features.py`", *parts)
