"""The unused bytes of SQLite's B-tree pages: https://sqlite.org/fileformat.html, section 1.6."""

from libc.stdint cimport int64_t

from _fastcore.span cimport Span, at, of_view

cdef enum:
    INDEX_INTERIOR = 2
    TABLE_INTERIOR = 5
    INDEX_LEAF = 10
    TABLE_LEAF = 13


cdef inline Py_ssize_t number(Span page, Py_ssize_t start, int size) except -1:
    if start < 0 or start + size > page.size:
        raise ValueError("a number lies outside its page")
    cdef Py_ssize_t index, value = 0
    for index in range(start, start + size):
        value = value << 8 | page.data[index]
    return value


cdef int64_t varint(Span page, Py_ssize_t* position) except -1:
    """It keeps only the low 56 bits, which is enough for a size."""
    cdef int64_t value = 0
    cdef Py_ssize_t count, byte
    for count in range(9):
        byte = number(page, position[0], 1)
        position[0] += 1
        value = (value & 0x1FFFFFFFFFFFF) << 7 | byte & 0x7F
        if byte < 0x80:
            break
    return value


cdef Py_ssize_t pointers_start(Span page, Py_ssize_t header) except -1:
    cdef int kind = at(page, header)
    if kind not in (INDEX_INTERIOR, TABLE_INTERIOR, INDEX_LEAF, TABLE_LEAF):
        raise ValueError("not a B-tree page")
    return header + (12 if kind in (INDEX_INTERIOR, TABLE_INTERIOR) else 8)


cdef int add_unless_blank(list ranges, Span page, Py_ssize_t start, Py_ssize_t stop) except -1:
    cdef Py_ssize_t index
    cdef unsigned char bits = 0
    if not 0 <= start <= stop <= page.size:
        raise ValueError("a free range lies outside its page")
    for index in range(start, stop):
        bits |= page.data[index]
    if bits:
        ranges.append((start, stop))
    return 0


def stale_ranges(const unsigned char[::1] data not None, Py_ssize_t header):
    cdef Span page = of_view(data)
    cdef Py_ssize_t index, cell, start = pointers_start(page, header)
    cdef Py_ssize_t gap = start + 2 * number(page, header + 3, 2)
    cdef Py_ssize_t stop = number(page, header + 5, 2), block = number(page, header + 1, 2)
    cdef list ranges = []
    add_unless_blank(ranges, page, gap, stop)
    for index in range(start, gap, 2):
        if number(page, index, 2) < stop:
            raise ValueError("a cell lies in the free space")
    while block:
        if block < stop:
            raise ValueError("the free blocks overlap")
        stop = block + number(page, block + 2, 2)
        add_unless_blank(ranges, page, block + 4, stop)
        for index in range(start, gap, 2):
            cell = number(page, index, 2)
            if block <= cell < stop:
                raise ValueError("a cell lies in a free block")
        block = number(page, block, 2)
    return ranges


def overflow_size(const unsigned char[::1] data not None, Py_ssize_t header, Py_ssize_t first_page):
    cdef Span page = of_view(data)
    cdef int kind = at(page, header)
    cdef Py_ssize_t index, position, start = pointers_start(page, header)
    cdef int64_t size, local, least = (page.size - 12) * 32 // 255 - 23
    cdef int64_t most = page.size - 35 if kind == TABLE_LEAF else (page.size - 12) * 64 // 255 - 23
    if kind != TABLE_INTERIOR:
        for index in range(start, start + 2 * number(page, header + 3, 2), 2):
            position = number(page, index, 2) + (4 if kind == INDEX_INTERIOR else 0)
            size = varint(page, &position)
            if size <= most:
                continue
            if kind == TABLE_LEAF:
                varint(page, &position)
            local = least + (size - least) % (page.size - 4)
            local = local if local <= most else least
            if number(page, position + local, 4) == first_page:
                return size - local
    raise ValueError("no cell leads to this overflow page")
