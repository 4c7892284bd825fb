"""Follows the frames that a WebSocket client sends: RFC 6455, section 5.2."""

from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from libc.stdint cimport uint64_t

from _fastcore.span cimport Span, at, cut, of_bytes

cdef enum:
    FINAL = 0x80
    MASKED = 0x80
    CONTROL = 0x08
    TEXT = 0x01
    CLOSE = 0x08


cdef inline Py_ssize_t length_bytes(Span frame) noexcept:
    cdef int code = at(frame, 1) & 0x7F
    return 2 if code == 126 else 8 if code == 127 else 0


cdef inline Py_ssize_t header_size(Span frame) noexcept:
    return 2 + length_bytes(frame) + (4 if at(frame, 1) & MASKED else 0)


cdef inline uint64_t payload_size(Span frame) noexcept:
    cdef uint64_t size = 0
    cdef Py_ssize_t index, count = length_bytes(frame)
    for index in range(count):
        size = size << 8 | <uint64_t>at(frame, 2 + index)
    return size if count else <uint64_t>(at(frame, 1) & 0x7F)


cdef class FrameScanner:
    cdef bytes header  # The part that has come of the next frame's header.
    cdef uint64_t payload_left
    cdef bint is_in_message

    def __cinit__(self):
        self.header = b""

    def whole_message(self, bytes data not None):
        cdef Span frame = of_bytes(data)
        if self.header or self.payload_left or self.is_in_message:
            return None
        if at(frame, 0) != FINAL | TEXT or frame.size < 6 or not at(frame, 1) & MASKED:
            return None
        cdef Py_ssize_t index, start = header_size(frame)
        if start > frame.size or payload_size(frame) != <uint64_t>(frame.size - start):
            return None
        cdef Span mask = cut(frame, start - 4, start), payload = cut(frame, start, frame.size)
        cdef bytes message = PyBytes_FromStringAndSize(NULL, payload.size)
        cdef char* out = PyBytes_AS_STRING(message)
        for index in range(payload.size):
            out[index] = payload.data[index] ^ mask.data[index & 3]
        return message

    def skip(self, bytes data not None):
        cdef bytes joined = self.header + data
        cdef Span rest = of_bytes(joined)
        cdef Py_ssize_t size, messages = 0
        cdef int first
        while True:
            size = <Py_ssize_t>min(self.payload_left, <uint64_t>rest.size)
            self.payload_left -= size
            rest = cut(rest, size, rest.size)
            if rest.size < 2 or rest.size < header_size(rest):
                self.header = joined[len(joined) - rest.size:]
                return messages
            first = at(rest, 0)
            if not first & CONTROL:
                self.is_in_message = not first & FINAL
            messages += first & 0x0F == CLOSE or first & (FINAL | CONTROL) == FINAL
            self.payload_left = payload_size(rest)
            rest = cut(rest, header_size(rest), rest.size)
