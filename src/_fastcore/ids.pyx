"""Random UUIDs, without a system call for each."""

import os

from cpython.unicode cimport PyUnicode_DecodeASCII

cdef const char* DIGITS = b"0123456789abcdef"
cdef bytes pool = b""
cdef Py_ssize_t used = 0


def discard_pool():
    global pool, used
    pool, used = b"", 0


# A forked process would otherwise make the same ids as its parent.
os.register_at_fork(after_in_child=discard_pool)


def new_id():
    global pool, used
    cdef char text[36]
    cdef Py_ssize_t index, size = 0
    cdef unsigned char byte
    if used + 16 > len(pool):
        fresh = os.urandom(4096)  # Other threads may run during this call.
        pool, used = fresh, 0
    for index in range(16):
        if index in (4, 6, 8, 10):
            text[size] = c'-'
            size += 1
        byte = pool[used + index]
        text[size], text[size + 1] = DIGITS[byte >> 4], DIGITS[byte & 15]
        size += 2
    used += 16
    text[14], text[19] = c'4', c'a'
    return PyUnicode_DecodeASCII(text, 36, NULL)
