from _fastcore.span cimport Span, at


cdef inline Py_ssize_t next_character(Span text, Py_ssize_t index) noexcept nogil:
    index += 1
    while at(text, index) & 0xC0 == 0x80:
        index += 1
    return index


cdef inline bint glob_matches(Span pattern, Span text) noexcept nogil:
    # Only the latest star is ever retried, so the cost is at most pattern x text.
    cdef Py_ssize_t p = 0, t = 0, after_star = -1, star_took = 0
    while t < text.size:
        if at(pattern, p) == c'*':
            p += 1
            if p == pattern.size:
                return True
            after_star, star_took = p, t
        elif at(pattern, p) == c'?':
            p += 1
            t = next_character(text, t)
        elif at(pattern, p) == at(text, t):
            p += 1
            t += 1
        elif after_star >= 0:
            star_took = next_character(text, star_took)
            p, t = after_star, star_took
        else:
            return False
    while at(pattern, p) == c'*':
        p += 1
    return p == pattern.size
