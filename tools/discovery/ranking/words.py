"""Turning names and prose into the terms that lexical ranking matches."""

import re
import unicodedata

import regex
from Stemmer import Stemmer

from tools.discovery.ranking.documents import MAX_TEXT_LENGTH

# Thai, Lao, Burmese, Khmer, Kana, Han and Hangul, which do not mark the ends of words.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
# Many scripts write vowels as combining marks, which `re` does not take for parts of a word.
_WORD = regex.compile(
    rf"([{_UNSPACED}]+)|([\p{{L}}\p{{N}}--[{_UNSPACED}]][\p{{L}}\p{{N}}\p{{M}}--[{_UNSPACED}]]+)",
    regex.VERSION1,
)
# What people leave out as they type: Hebrew and Arabic vowel signs, and invisible hints.
_OPTIONAL = regex.compile(
    r"[[\u0590-\u06ff]&&\p{Mn}]|[\u00ad\u0640\u200d\ufe00-\ufe0f]", regex.VERSION1
)
_CAMEL_HUMP = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_SEPARATORS = re.compile(r"[\s_./-]+")
_FUNCTION_WORDS = """
    an the this that these those some any each all both few more most other such same own no not
    me my mine myself we us our ours you your yours he him his she her it its itself they them their
    am is are was were be been being have has had having do does did doing can could will would
    should ll ve re don doesn didn isn aren what which who whom when where why how here there
    and but or nor if because as so than then too very just only also again once now please
    of at by for with about against between into through during before after above below
    to from up down in out on off over under until while further
"""
_STOP_WORDS = frozenset(_FUNCTION_WORDS.split())


def spell_out(name: str) -> str:
    """`jira_getIssue` as `jira get Issue`."""
    return _SEPARATORS.sub(" ", _CAMEL_HUMP.sub(" ", name[:MAX_TEXT_LENGTH])).strip()


def terms(text: str) -> list[str]:
    """Stemmed words without function words; unspaced scripts as overlapping pairs."""
    words: list[str] = []
    text = _OPTIONAL.sub("", unicodedata.normalize("NFKC", text[:MAX_TEXT_LENGTH]))
    for unspaced, word in _WORD.findall(text):
        if unspaced:
            words += [unspaced[start : start + 2] for start in range(max(len(unspaced) - 1, 1))]
            continue
        # The whole word stays beside its parts, so that "github" finds "GitHub".
        parts = _CAMEL_HUMP.split(word)
        words += [word, *parts] if len(parts) > 1 else parts
    folded = (word.casefold() for word in words)
    # A stemmer is not thread-safe, and without its cache it costs little to make.
    return Stemmer("english", 0).stemWords([word for word in folded if word not in _STOP_WORDS])
