# A checked view of bytes. All reads of a buffer go through it, which keeps pointer arithmetic
# out of the scanners.

from cpython.bytes cimport PyBytes_FromStringAndSize
from libc.string cimport memchr, memcmp, strlen

cdef extern from "Python.h":
    const char* PyUnicode_AsUTF8AndSize(object text, Py_ssize_t* size) except NULL

cdef extern from *:
    """
    #include <string.h>
    static inline const void* span_memrchr(const void* data, int byte, size_t size) {
    #ifdef __GLIBC__
        return memrchr(data, byte, size);
    #else
        const unsigned char* at = (const unsigned char*)data + size;
        while (size--) if (*--at == byte) return at;
        return NULL;
    #endif
    }
    """
    const void* span_memrchr(const void* data, int byte, size_t size) noexcept nogil


ctypedef struct Span:
    const unsigned char* data
    Py_ssize_t size


cdef inline Span of_text(str text) except *:
    """The UTF-8 of `text`, valid while `text` lives."""
    cdef Span span
    span.data = <const unsigned char*>PyUnicode_AsUTF8AndSize(text, &span.size)
    return span


cdef inline Span of_bytes(bytes data) except *:
    cdef Span span
    span.data = <const unsigned char*><const char*>data
    span.size = len(data)
    return span


cdef inline Span of_view(const unsigned char[::1] view) noexcept nogil:
    cdef Span span
    span.size = view.shape[0]
    span.data = &view[0] if span.size else <const unsigned char*>b""
    return span


cdef inline Span of_literal(const char* text) noexcept nogil:
    cdef Span span
    span.data = <const unsigned char*>text
    span.size = strlen(text)
    return span


cdef inline int at(Span span, Py_ssize_t index) noexcept nogil:
    """The byte at `index`, or -1 outside the span."""
    return span.data[index] if 0 <= index < span.size else -1


cdef inline Span cut(Span span, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    """The part from `start` to `stop`, both held inside the span."""
    stop = max(0, min(stop, span.size))
    start = max(0, min(start, stop))
    span.data += start
    span.size = stop - start
    return span


cdef inline Py_ssize_t find(Span span, int byte, Py_ssize_t start) noexcept nogil:
    """The first `byte` at or after `start`, or the span's size."""
    cdef Span rest = cut(span, start, span.size)
    cdef const void* hit = memchr(rest.data, byte, rest.size)
    return <const unsigned char*>hit - span.data if hit else span.size


cdef inline Py_ssize_t find_last(Span span, int byte, Py_ssize_t stop) noexcept nogil:
    """The last `byte` before `stop`, or -1."""
    cdef const void* hit = span_memrchr(span.data, byte, cut(span, 0, stop).size)
    return <const unsigned char*>hit - span.data if hit else -1


cdef inline bint equals(Span span, const char* text) noexcept nogil:
    return <size_t>span.size == strlen(text) and memcmp(span.data, text, span.size) == 0


cdef inline bint starts(Span span, const char* text) noexcept nogil:
    return equals(cut(span, 0, strlen(text)), text)


cdef inline bint ends(Span span, const char* text) noexcept nogil:
    return equals(cut(span, span.size - <Py_ssize_t>strlen(text), span.size), text)


cdef inline bytes copy(Span span):
    return PyBytes_FromStringAndSize(<const char*>span.data, span.size)
