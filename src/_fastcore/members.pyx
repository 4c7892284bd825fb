"""The members of a JSON object as byte ranges, so that values keep the bytes they came with.

Only strings and brackets are followed. Whether the text is valid JSON is for a parser to say.
"""

from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from libc.string cimport memcmp, memcpy

from _fastcore.span cimport Span, at, copy, cut, find, of_bytes, of_view

ctypedef struct Member:
    Py_ssize_t start, name_stop, value_start, stop


cdef inline bint is_space(int byte) noexcept nogil:
    return byte == c' ' or byte == c'\n' or byte == c'\r' or byte == c'\t'


cdef inline Py_ssize_t skip_space(Span text, Py_ssize_t index) noexcept nogil:
    while is_space(at(text, index)):
        index += 1
    return index


cdef Py_ssize_t string_stop(Span text, Py_ssize_t index) noexcept nogil:
    cdef Py_ssize_t escapes
    while True:
        index = find(text, c'"', index + 1)
        if index == text.size:
            return -1
        escapes = 0
        while at(text, index - escapes - 1) == c'\\':
            escapes += 1
        if not escapes & 1:
            return index + 1


cdef Py_ssize_t value_stop(Span text, Py_ssize_t start) noexcept nogil:
    cdef Py_ssize_t index = start, depth = 0
    cdef int byte = at(text, index)
    if byte != c'"' and byte != c'{' and byte != c'[':
        while byte > c' ' and byte != c',' and byte != c'}' and byte != c']':
            index += 1
            byte = at(text, index)
        return index if index > start else -1
    while byte >= 0:
        if byte == c'"':
            index = string_stop(text, index)
        elif byte == c'\\':
            # A backslash outside a string means that a quote was lost, so stop scanning here.
            return -1
        else:
            depth += (byte == c'{' or byte == c'[') - (byte == c'}' or byte == c']')
            index += 1
        if depth == 0:
            return index
        byte = at(text, index)
    return -1


cdef bint read_member(Span text, Py_ssize_t index, Member* member) noexcept nogil:
    index = skip_space(text, index)
    if at(text, index) == c',':
        index = skip_space(text, index + 1)
    if at(text, index) != c'"':
        return False
    member.start = index
    member.name_stop = string_stop(text, index)
    index = skip_space(text, member.name_stop)
    if at(text, index) != c':':
        return False
    member.value_start = skip_space(text, index + 1)
    member.stop = value_stop(text, member.value_start)
    return member.stop >= 0


cdef inline Span name_of(Span text, Member* member) noexcept nogil:
    return cut(text, member.start + 1, member.name_stop - 1)


cdef Py_ssize_t write_minified(Span text, char* out) noexcept nogil:
    """Write at most `text.size` bytes, and say how many."""
    cdef Py_ssize_t index = 0, stop, size = 0
    while index < text.size:
        if at(text, index) == c'"':
            stop = string_stop(text, index)
            if stop < 0:
                stop = text.size
            memcpy(out + size, text.data + index, stop - index)
            size += stop - index
            index = stop
        else:
            out[size] = at(text, index)
            size += not is_space(at(text, index))
            index += 1
    return size


cdef bint nests_deeper(Span text, Py_ssize_t limit) noexcept nogil:
    cdef Py_ssize_t index = 0, depth = 0
    cdef int byte
    while text.size > limit and 0 <= index < text.size:
        byte = at(text, index)
        depth += (byte == c'{' or byte == c'[') - (byte == c'}' or byte == c']')
        if depth > limit:
            return True
        index = string_stop(text, index) if byte == c'"' else index + 1
    return False


def is_deeper(const unsigned char[::1] data not None, Py_ssize_t limit):
    return nests_deeper(of_view(data), limit)


def has_deeper_line(const unsigned char[::1] data not None, Py_ssize_t limit):
    cdef Span text = of_view(data)
    cdef Py_ssize_t start = 0, stop
    while start < text.size:
        stop = find(text, c'\n', start)
        if nests_deeper(cut(text, start, stop), limit):
            return True
        start = stop + 1
    return False


def value_end(const unsigned char[::1] data not None, Py_ssize_t start, Py_ssize_t stop):
    return value_stop(cut(of_view(data), 0, stop), start)


def member_at(const unsigned char[::1] data not None, Py_ssize_t start, Py_ssize_t stop):
    cdef Member member
    if not read_member(cut(of_view(data), 0, stop), start, &member):
        return None
    return member.start, member.name_stop, member.value_start, member.stop


def minify(const unsigned char[::1] data not None):
    cdef Span text = of_view(data)
    cdef bytes out = PyBytes_FromStringAndSize(NULL, text.size)
    return out[:write_minified(text, PyBytes_AS_STRING(out))]


cdef bint is_wanted(Span name, wanted) except -1:
    cdef Span other
    if type(wanted) is not tuple:
        return wanted(copy(name))
    for each in <tuple>wanted:
        other = of_bytes(each)
        if other.size == name.size and memcmp(other.data, name.data, name.size) == 0:
            return True
    return False


def has_any(bytes data not None, tuple names not None):
    cdef Span text = of_bytes(data)
    cdef Member member
    member.stop = skip_space(text, 0) + 1
    while read_member(text, member.stop, &member):
        if is_wanted(name_of(text, &member), names):
            return True
    return False


def take(const unsigned char[::1] data not None, wanted, Py_ssize_t size_min=0):
    cdef Span text = of_view(data)
    cdef Py_ssize_t index = skip_space(text, 0), size = 1, count = 0
    cdef Member member
    cdef list taken = []
    if at(text, index) != c'{':
        raise ValueError("not a JSON object")
    # Each comma written stands for one that was read, so the rest never outgrows the text.
    cdef bytes rest = PyBytes_FromStringAndSize(NULL, text.size)
    cdef char* out = PyBytes_AS_STRING(rest)
    out[0] = c'{'
    index = skip_space(text, index + 1)
    while (at(text, index) == c',') == (count > 0) and read_member(text, index, &member):
        if member.stop - member.start >= size_min and is_wanted(name_of(text, &member), wanted):
            taken.append(copy(cut(text, member.start, member.stop)))
        else:
            if size > 1:
                out[size] = c','
                size += 1
            size += write_minified(cut(text, member.start, member.stop), out + size)
        count += 1
        index = skip_space(text, member.stop)
    if at(text, index) != c'}' or skip_space(text, index + 1) != text.size:
        raise ValueError("not a JSON object")
    out[size] = c'}'
    return rest[:size + 1], taken
