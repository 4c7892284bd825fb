def words_of(text: str) -> bytes:
    """The words without case and accents, as `b" one two "`; empty if there are none.

    Each character of a script that is written without spaces is a word, and so is each emoji.
    A text has a phrase if the phrase's words are a substring of the text's words.
    """

def words_and_bounds(text: str) -> tuple[bytes, list[int]]:
    """`words_of`, with the start and the end of each word in the text."""
