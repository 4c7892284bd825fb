"""Text as the words that a search compares: one rule for indexes, queries and snippets."""

from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.mem cimport PyMem_Free, PyMem_Realloc
from libc.string cimport memcpy

from _fastcore.span cimport Span, of_bytes

from unicodedata import category, normalize

cdef enum Kind:
    BREAK
    LETTER
    ALONE  # a word by itself: in a script that has no spaces, or an emoji
    MARK  # a combining mark, which belongs to the character before it
    IGNORED

cdef enum:
    WORD_BYTES_MAX = 128
    APOSTROPHE = 0x02BC  # Unicode classes this apostrophe as a letter.
    NON_JOINER = 0x200C

# Marks a separator between two ALONE characters, so that a phrase does not match across it.
_GAP = "·".encode()

_UNSPACED = (
    (0x0E00, 0x0EFF), (0x1000, 0x109F), (0x1100, 0x115F), (0x1780, 0x17FF), (0x2E80, 0xA4CF),
    (0xAC00, 0xD7AF), (0xF900, 0xFAFF), (0xFF66, 0xFFDC), (0x1B000, 0x1B16F),
)
_ALWAYS_ALONE = ((0x1F000, 0x1FAFF), (0x20000, 0x3FFFF))  # in any Python's version of Unicode
_JAMO_ENDINGS = ((0x1160, 0x11FF), (0xD7B0, 0xD7FF))
# Accents, vowel points, the nukta, and what only changes the look of an emoji.
_DECORATIONS = (
    (0x0300, 0x036F), (0x0591, 0x05BD), (0x05BF, 0x05BF), (0x05C1, 0x05C2), (0x05C4, 0x05C5),
    (0x05C7, 0x05C7), (0x0610, 0x061A), (0x0640, 0x0640), (0x064B, 0x065F), (0x0670, 0x0670),
    (0x06D6, 0x06ED), (0x093C, 0x093C), (0x1AB0, 0x1AFF), (0x1DC0, 0x1DFF), (0x20D0, 0x20FF),
    (0xFE00, 0xFE0F), (0xFE20, 0xFE2F), (0x1F3FB, 0x1F3FF), (0xE0100, 0xE01EF),
)
# Letters whose accent Unicode does not split off, ligatures, and Persian forms of Arabic letters.
_PLAIN = str.maketrans(dict(zip("ıøłđħœæٱکیى", [*"ioldh", "oe", "ae", *"اكيي"])))

cdef dict _known = {}


cdef bint _within(int code, tuple ranges) except -1:
    for first, last in ranges:
        if first <= code <= last:
            return True
    return False


cdef bint _is_kept(str part) except -1:
    return category(part)[0] not in "PZ" and not _within(ord(part), _DECORATIONS)


cdef tuple _describe(int code):
    """A character's kind, and what it adds to its word."""
    cdef str character = chr(code), kind = category(character)
    if _within(code, _DECORATIONS) or (kind == "Cf" and code != 0x200B):
        return IGNORED, b""
    is_alone = _within(code, _ALWAYS_ALONE) or (kind == "So" and code != 0xFFFD)
    if code == APOSTROPHE or not (is_alone or kind[0] in "LMN" or kind == "Co"):
        return BREAK, b""
    parts = normalize("NFKD", normalize("NFKD", character).casefold()).translate(_PLAIN)
    folded = "".join([part for part in parts if _is_kept(part)])
    if not folded:
        return IGNORED, b""
    if category(folded[0])[0] == "M" or _within(code, _JAMO_ENDINGS):
        return MARK, folded.encode()
    is_alone = is_alone or kind == "No" or _within(code, _UNSPACED)
    return ALONE if is_alone else LETTER, folded.encode()


cdef class _Words:
    cdef char* data
    cdef Py_ssize_t size, room

    def __dealloc__(self):
        PyMem_Free(self.data)

    cdef int grow(self, Py_ssize_t room) except -1:
        cdef char* data = <char*>PyMem_Realloc(self.data, room)
        if not data:
            raise MemoryError
        self.data, self.room = data, room
        return 0

    cdef inline int add_byte(self, char byte) except -1:
        if self.size == self.room:
            self.grow(2 * self.room)
        self.data[self.size] = byte
        self.size += 1
        return 0

    cdef int add(self, bytes piece) except -1:
        cdef Span span = of_bytes(piece)
        if self.size + span.size > self.room:
            self.grow(2 * self.room + span.size)
        memcpy(self.data + self.size, span.data, span.size)
        self.size += span.size
        return 0


cdef bytes _scan(str text, list bounds):
    cdef _Words words = _Words.__new__(_Words)
    cdef Kind kind, current = BREAK, before = BREAK
    cdef Py_ssize_t index, start = 0
    cdef unsigned int code
    cdef bytes folded = b""
    words.grow(len(text) + 16)
    for index in range(len(text) + 1):
        code = <Py_UCS4>text[index] if index < len(text) else 32
        if code < 128:
            kind = LETTER if (code | 32) - 97u < 26u or code - 48u < 10u else BREAK
        elif code == NON_JOINER and index and 0x0600 <= <unsigned int><Py_UCS4>text[index - 1] < 0x0700:
            kind = BREAK  # The non-joiner separates words in Persian, but not in Hindi.
        else:
            described = _known.get(code)
            if described is None:
                described = _known[code] = _describe(code)
            kind, folded = (<tuple>described)[0], <bytes>(<tuple>described)[1]
        if kind == IGNORED or (kind == MARK and current == BREAK):
            continue
        if kind != MARK and not (kind == LETTER and current == LETTER):
            if current != BREAK and bounds is not None:
                bounds.append(index)
            if kind == ALONE and before == ALONE and current == BREAK:
                words.add_byte(32)
                words.add(_GAP)
                if bounds is not None:
                    bounds += (index, index)
            current = kind
            if kind == BREAK:
                continue
            words.add_byte(32)
            before, start = kind, words.size
            if bounds is not None:
                bounds.append(index)
        if words.size - start >= WORD_BYTES_MAX:
            continue
        if code < 128:
            words.add_byte(code | 32)
        else:
            words.add(folded)
    if words.size:
        words.add_byte(32)
    return PyBytes_FromStringAndSize(words.data, words.size)


def words_of(str text not None):
    return _scan(text, None)


def words_and_bounds(str text not None):
    cdef list bounds = []
    return _scan(text, bounds), bounds
