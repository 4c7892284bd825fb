import sys
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from _fastcore.words import words_and_bounds, words_of
from openclaw.sessions.queries import snippet, terms_of


@pytest.mark.parametrize(
    ("text", "query", "is_found"),
    [
        ("Un CAFÉ noir", "cafe", True),
        ("Un cafe\u0301 noir", "café", True),
        ("cafeteria", "cafe", False),
        ("Straße in Łódź", "STRASSE lodz", True),
        ("İstanbul'da ışık", "istanbul ISIK", True),
        ("Việt Nam", "viet", True),
        ("ΟΔΌΣ", "οδος", True),
        ("यह किताब अच्छी है", "किताब", True),
        ("यह किताब अच्छी है", "कताब", False),
        ("यह किताब अच्छी है", "कि", False),
        ("ज़रूर", "ज\u093cरूर", True),
        ("قرأتُ الكِتَابَ أمس", "الكتاب امس", True),
        ("مكتبة", "كتب", False),
        ("یک کتاب می\u200cخواهم", "يك كتاب خواهم", True),
        ("ज़रूरत क्\u200cष", "जरूरत क्ष", True),
        ("пʼять cœur", "п'ять coeur", True),
        ("שָׁלוֹם", "שלום", True),
        ("我把会话存在磁盘上", "会话", True),
        ("我把会话存在磁盘上", "盘", True),
        ("我把会话存在磁盘上", "话会", False),
        ("开会，话很多", "会话", False),
        ("用Python写的", "python", True),
        ("東京へ行きます", "東京", True),
        ("かぎ", "かき", False),
        ("ｶﾞｲﾄﾞ ＡＢＣ", "ガイド abc", True),
        ("서울에서 만나요", "서울", True),
        (unicodedata.normalize("NFD", "서울에서"), "울", True),
        ("서울", "우", False),
        ("ฉันชอบกินข้าว", "ข้าว", True),
        ("❤️love🦞it 👍🏽", "love 🦞 👍", True),
        ("foo_bar.baz", "foo-bar", True),
        ("bar foo", "foo-bar", False),
        ("seat by the window", '"window seat"', False),
        ("a window seat", "“window seat” a", True),
        ("a window seat", '"seat window', True),
    ],
)
def test_what_a_query_finds(text, query, is_found):
    phrases = terms_of(query).phrases
    assert phrases
    assert all(phrase in words_of(text) for phrase in phrases) == is_found


def test_no_word_of_any_character_can_be_syntax():
    every = words_of(" ".join(map(chr, range(sys.maxunicode + 1)))).decode()
    assert {each for each in every if each.isascii()} == set(
        "abcdefghijklmnopqrstuvwxyz0123456789 "
    )
    assert "  " not in every


@given(st.text())
def test_each_word_is_that_of_its_own_stretch(text):
    words, bounds = words_and_bounds(text)
    assert words == words_of(text)
    for word, start, stop in zip(words.split(), bounds[::2], bounds[1::2], strict=True):
        assert words_of(text[start:stop]) == (b" %b " % word if start < stop else b"")


@given(
    st.lists(st.sampled_from(["a ", "longer ", "\n", "会话", "x" * 90, ", "]), max_size=400),
    st.data(),
)
def test_a_snippet_is_short_and_shows_the_match(pieces, data):
    pieces.insert(data.draw(st.integers(0, len(pieces))), " Néedle ")
    text, spans = snippet("".join(pieces), terms_of("needle").phrases, 300)
    assert len(text) <= 300
    assert len(text.split()) <= 48
    assert [text[start:stop] for start, stop in spans] == ["Néedle"]
