"""Key patterns: `*` is any run of characters, colons included, and `?` is one character."""

from cpython cimport array

from _fastcore.span cimport Span, of_bytes, of_text

import array


cdef class Globs:
    cdef tuple patterns

    def __cinit__(self, patterns):
        self.patterns = tuple([pattern.encode() for pattern in patterns])

    cdef Py_ssize_t first_match(self, str key) except -2:
        cdef Span text = of_text(key)
        cdef Py_ssize_t index
        for index in range(len(self.patterns)):
            if glob_matches(of_bytes(<bytes>self.patterns[index]), text):
                return index
        return -1

    def first(self, list keys not None):
        cdef array.array found = array.clone(array.array("q"), len(keys), False)
        cdef Py_ssize_t index
        for index in range(len(keys)):
            found.data.as_longlongs[index] = self.first_match(keys[index])
        return found
