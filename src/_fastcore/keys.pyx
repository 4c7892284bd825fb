"""Session keys: normalise, split and classify."""

from cpython.unicode cimport PyUnicode_DecodeUTF8

from _fastcore cimport flags
from _fastcore.glob cimport glob_matches
from _fastcore.span cimport Span, at, cut, ends, equals, find, of_literal, of_text, starts

cdef extern from "Python.h":
    bint PyUnicode_IS_ASCII(object text)

# The characters that JavaScript's trim() removes; str.strip() removes a different set.
cdef str SPACES = (
    "\t\n\v\f\r \xa0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a"
    "\u2028\u2029\u202f\u205f\u3000\ufeff"
)

cdef enum:
    PARTS_MAX = 6  # no rule looks further into a key
    UUID_SIZE = 36

ctypedef struct Parts:
    Span part[PARTS_MAX]  # empty past the last
    Py_ssize_t count


cpdef str trim(str text):
    return text.strip(SPACES)


cpdef str fold(str text):
    return trim(text).lower()


def normalize(str key not None):
    key = trim(key)
    if not PyUnicode_IS_ASCII(key):
        key = key.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    cdef str lowered = key.lower()
    if lowered == key or ("signal:group:" not in lowered and "matrix:" not in lowered):
        return lowered
    return ":".join(keep_opaque_ids(key.split(":"), lowered.split(":")))


cdef list keep_opaque_ids(list typed, list parts):
    """Restore the case of Signal and Matrix ids in `parts`, since they are case-sensitive."""
    cdef Py_ssize_t count = len(parts), first = 0, index, marker = -1
    while count - first > 2 and parts[first] == "agent":
        first += 2
    if count - first > 2 and parts[first] == "matrix" and parts[first + 1] in ("channel", "group"):
        for index in range(first + 3, count - 1):
            if parts[index] == "thread":
                marker = index
        for index in range(first + 2, count):
            if index != marker:
                parts[index] = typed[index]
        return parts
    index = 2
    while index < count:
        if parts[index - 2] == "signal" and parts[index - 1] == "group" and parts[index]:
            parts[index] = typed[index]
            index += 2
        index += 1
    return parts


cdef Parts split_parts(Span text) noexcept nogil:
    cdef Parts parts
    cdef Py_ssize_t start = 0, stop, index
    for index in range(PARTS_MAX):
        parts.part[index] = cut(text, 0, 0)
    parts.count = 0
    while start <= text.size:
        stop = find(text, c':', start)
        if parts.count < PARTS_MAX:
            parts.part[parts.count] = cut(text, start, stop)
        parts.count += 1
        start = stop + 1
    return parts


cdef str decode(Span text):
    return PyUnicode_DecodeUTF8(<const char*>text.data, text.size, NULL)


cdef Py_ssize_t rest_start(Span key) except -1:
    """Where the rest of `agent:<id>:<rest>` starts; 0 for any other key."""
    if not starts(key, b"agent:"):
        return 0
    cdef Py_ssize_t colon = find(key, c':', 6)
    if at(key, colon + 1) in (-1, c':') or not trim(decode(cut(key, 6, colon))):
        return 0
    return colon + 1


def split(str key not None):
    cdef Span text = of_text(key)
    cdef Py_ssize_t start = rest_start(text)
    if not start:
        return None, key
    return trim(decode(cut(text, 6, start - 1))), decode(cut(text, start, text.size))


cdef inline bint fits(Span text, const char* pattern) noexcept nogil:
    return glob_matches(of_literal(pattern), text)


cdef int chat_named(Span part) noexcept nogil:
    if equals(part, b"direct") or equals(part, b"dm"):
        return flags.CHAT_DIRECT
    if equals(part, b"group"):
        return flags.CHAT_GROUP
    return flags.CHAT_CHANNEL if equals(part, b"channel") else 0


cdef int old_chat_type(Parts* parts) noexcept nogil:
    cdef Span* part = parts.part
    cdef Py_ssize_t count = parts.count
    if part[1].size and chat_named(part[0]) & (flags.CHAT_GROUP | flags.CHAT_CHANNEL):
        return chat_named(part[0])
    if count == 1 or count == 2 and equals(part[0], b"whatsapp"):
        return flags.CHAT_GROUP if fits(part[count - 1], b"?*@g.us") else 0
    if 3 <= count <= 4 and equals(part[0], b"discord") and part[1].size:
        if fits(part[count - 2], b"guild-?*") and fits(part[count - 1], b"channel-?*"):
            return flags.CHAT_CHANNEL
    return 0


cdef int chat_type(Parts* parts) noexcept nogil:
    cdef Span* part = parts.part
    cdef int old = old_chat_type(parts), shapes = old != 0, named = 0, kind, position
    if equals(part[0], b"agent"):
        return 0
    for position in range(3):
        if not part[position].size:
            break
        kind = chat_named(part[position])
        if kind and part[position + 1].size and (position or kind == flags.CHAT_DIRECT):
            shapes += 1
            named = kind
    return old | flags.CHAT_AMBIGUOUS if shapes > 1 else old | named


cdef bint is_synthetic(Span rest) noexcept nogil:
    return (
        starts(rest, b"subagent:") or starts(rest, b"acp:") or starts(rest, b"acp-bridge:")
        or starts(rest, b"hook:") or starts(rest, b"node:")
        or equals(rest, b"heartbeat") or ends(rest, b":heartbeat") or fits(rest, b"*:heartbeat:*")
    )


cdef bint is_durable(Span key, Span rest, Parts* parts) noexcept nogil:
    cdef Span* part = parts.part
    cdef Py_ssize_t position, stop = part[0].size, last = rest.size
    if fits(key, b"*:thread:?*") and not ends(key, b":thread:"):
        return True
    for position in range(1, 3):
        if not part[position - 1].size:
            break
        stop += 1 + part[position].size
        if chat_named(part[position]) & (flags.CHAT_GROUP | flags.CHAT_CHANNEL):
            if rest.size > stop + 1:
                return True
    while last and at(rest, last - 1) != c':':
        last -= 1
    return last < rest.size and (
        fits(cut(rest, 0, last), b"telegram:direct:?*:topic:")
        or fits(cut(rest, 0, last), b"telegram:dm:?*:topic:")
    )


cdef bint is_peer_dm(Parts* parts) noexcept nogil:
    cdef Py_ssize_t index
    if not 2 <= parts.count <= 4 or equals(parts.part[0], b"agent"):
        return False
    for index in range(parts.count):
        if not parts.part[index].size:
            return False
    return equals(parts.part[parts.count - 2], b"direct")


cdef bint is_probe(Span rest) noexcept nogil:
    cdef Py_ssize_t index, digits = 0
    if not fits(rest, b"explicit:model-run-????????-????-????-????-????????????"):
        return False
    for index in range(rest.size - UUID_SIZE, rest.size):
        digits += c'0' <= at(rest, index) <= c'9' or c'a' <= at(rest, index) <= c'f'
    return digits == UUID_SIZE - 4


cdef int agent_only_flags(Span rest, Parts* parts) noexcept nogil:
    cdef Span* part = parts.part
    cdef int found = flags.AGENT_KEYED
    if starts(rest, b"cron:"):
        found |= flags.CRON | flags.SYNTHETIC
        if part[1].size and equals(part[2], b"run") and part[3].size:
            found |= flags.CRON_RUN
    if starts(rest, b"internal-session-effects:"):
        found |= flags.HIDDEN
    if parts.count == 2 and fits(part[1], b"incognito-?*"):
        if found & flags.HIDDEN or equals(part[0], b"dashboard") or equals(part[0], b"subagent"):
            found |= flags.INCOGNITO
    return found | is_peer_dm(parts) * flags.PEER_DM | is_probe(rest) * flags.PROBE


def classify(str key not None):
    cdef str lowered = key.lower()
    cdef Span text = of_text(lowered)
    cdef Py_ssize_t start = rest_start(text)
    cdef Span rest = cut(text, start, text.size)
    cdef Parts parts = split_parts(rest)
    return (
        (agent_only_flags(rest, &parts) if start else 0)
        | chat_type(&parts)
        | equals(text, b"global") * flags.GLOBAL
        | equals(text, b"unknown") * flags.UNKNOWN
        | equals(rest, b"main") * flags.MAIN
        | starts(rest, b"subagent:") * flags.SUBAGENT
        | starts(rest, b"acp:") * flags.ACP
        | is_synthetic(rest) * flags.SYNTHETIC
        | is_durable(text, rest, &parts) * flags.DURABLE
        | (fits(text, b"*:group:*") or fits(text, b"*:channel:*")) * flags.GROUP_KIND
    )
