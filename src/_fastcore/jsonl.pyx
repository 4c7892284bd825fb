"""Lines of JSON: cut, tail, check and deduplicate them without parsing."""

from cpython.mem cimport PyMem_Calloc, PyMem_Free
from libc.stdint cimport uint64_t

from _fastcore.span cimport Span, at, copy, cut, find, find_last, of_bytes, of_view


def block_end(const unsigned char[::1] data not None, Py_ssize_t start, Py_ssize_t size):
    cdef Span text = of_view(data)
    if text.size - start <= size:
        return text.size
    cdef Py_ssize_t newline = find_last(cut(text, start, text.size), c'\n', size)
    if newline >= 0:
        return start + newline + 1
    return min(find(text, c'\n', start + size) + 1, text.size)


def block_start(const unsigned char[::1] data not None, Py_ssize_t stop, Py_ssize_t size):
    cdef Span text = cut(of_view(data), 0, stop)
    if text.size <= size:
        return 0
    cdef Py_ssize_t start = find(text, c'\n', text.size - size - 1) + 1
    return start if start < text.size else find_last(text, c'\n', text.size - 1) + 1


def split(const unsigned char[::1] data not None):
    cdef Span text = of_view(data)
    cdef Py_ssize_t start = 0, stop
    cdef list lines = []
    while start < text.size:
        stop = find(text, c'\n', start)
        if stop > start:
            lines.append(copy(cut(text, start, stop)))
        start = stop + 1
    return lines


def line_at(bytes data not None, Py_ssize_t number):
    cdef Span text = of_bytes(data)
    cdef Py_ssize_t start = 0, stop
    while start < text.size:
        stop = find(text, c'\n', start)
        if stop > start:
            if number == 0:
                return copy(cut(text, start, stop))
            number -= 1
        start = stop + 1
    return None


def count_tidy(const unsigned char[::1] data not None):
    cdef Span text = of_view(data)
    cdef Py_ssize_t start = 0, stop, count = 0
    if find(text, c'\r', 0) < text.size:
        return -1
    while start < text.size:
        stop = find(text, c'\n', start)
        if stop == text.size or at(text, start) != c'{' or at(text, stop - 1) != c'}':
            return -1
        count += 1
        start = stop + 1
    return count


cdef class Seen:
    # An open-addressing table of the interpreter's keyed 64-bit hashes takes about 16 bytes a line,
    # where a set would hold the lines themselves.
    cdef uint64_t* slots
    cdef size_t capacity, count

    def __cinit__(self):
        self.resize(64)

    def __dealloc__(self):
        PyMem_Free(self.slots)

    cdef int resize(self, size_t capacity) except -1:
        cdef uint64_t* old = self.slots
        cdef size_t index, old_capacity = self.capacity
        cdef uint64_t* slots = <uint64_t*>PyMem_Calloc(capacity, sizeof(uint64_t))
        if not slots:
            raise MemoryError
        self.slots, self.capacity = slots, capacity
        for index in range(old_capacity):
            if old[index]:
                self.slot(old[index])[0] = old[index]
        PyMem_Free(old)
        return 0

    cdef uint64_t* slot(self, uint64_t mark) noexcept:
        cdef size_t index = (mark >> 1) & (self.capacity - 1)
        while self.slots[index] and self.slots[index] != mark:
            index = (index + 1) & (self.capacity - 1)
        return &self.slots[index]

    cpdef bint add(self, object item) except -1:
        cdef uint64_t mark = <uint64_t>hash(item) | 1
        cdef uint64_t* slot = self.slot(mark)
        if slot[0]:
            return False
        slot[0] = mark
        self.count += 1
        if self.count * 4 > self.capacity * 3:
            self.resize(self.capacity * 2)
        return True

    def __contains__(self, item):
        return self.slot(<uint64_t>hash(item) | 1)[0] != 0

    def add_lines(self, data):
        return [index for index, line in enumerate(split(data)) if not self.add(line)]
