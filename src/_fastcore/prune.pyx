"""Chooses the rows that maintenance removes, over packed columns and without the GIL."""

from cpython cimport array
from libc.stdint cimport INT64_MAX, INT64_MIN, int64_t

from _fastcore cimport flags
from _fastcore.span cimport Span, at, of_view

import array

cpdef enum:
    KEEP = 0
    MISSING = 1
    DM_SCOPE = 2
    MODEL_RUN = 3
    STALE = 4
    CAPPED = 5
    FINISHED = 6
    ERASED = 7

cdef enum:
    TIED = 8  # at the edge of the cap, until the keys decide
    HELD = flags.ARCHIVED | flags.PINNED | flags.RUNNING | flags.IN_USE


cdef array.array new_column(Py_ssize_t size):
    return array.clone(array.array("q"), size, False)


def integers(const unsigned char[::1] data not None):
    cdef Span text = of_view(data)
    cdef array.array column = new_column(text.size // 2 + 1)
    cdef Py_ssize_t index = 0, count = 0, start
    cdef unsigned long long value
    cdef bint negative
    while index < text.size:
        negative = at(text, index) == c'-'
        index += negative
        start, value = index, 0
        while c'0' <= at(text, index) <= c'9':
            value = value * 10 + (at(text, index) - c'0')
            index += 1
        if not 0 < index - start <= 18 or at(text, index) not in (c',', -1):
            raise ValueError(f"no integer of at most 18 digits at byte {start}")
        column.data.as_longlongs[count] = -<long long>value if negative else <long long>value
        count += 1
        index += 1
    return column[:count]


cpdef bint is_protected(int64_t bits) noexcept nogil:
    if bits & (HELD | flags.LOCKED):
        return True
    return not bits & flags.SYNTHETIC and bits & (flags.GLOBAL | flags.MAIN | flags.DURABLE)


cdef void replace_oldest(long long* heap, Py_ssize_t size, int64_t time) noexcept nogil:
    cdef Py_ssize_t parent = 0, child = 1
    while child < size:
        child += child + 1 < size and heap[child + 1] < heap[child]
        if heap[child] >= time:
            break
        heap[parent] = heap[child]
        parent, child = child, 2 * child + 1
    heap[parent] = time


cdef class Selection:
    cdef const long long[::1] ids, updated_at
    cdef long long[::1] bits
    cdef unsigned char[::1] actions
    cdef Py_ssize_t size

    def __cinit__(self, ids not None, updated_at not None, bits not None):
        self.ids, self.updated_at, self.bits = ids, updated_at, bits
        self.size = self.ids.shape[0]
        if not self.size == self.updated_at.shape[0] == self.bits.shape[0]:
            raise ValueError("the columns differ in length")
        self.actions = bytearray(self.size)

    cdef Py_ssize_t position(self, int64_t row_id) except -1:
        cdef Py_ssize_t low = 0, high = self.size, middle
        while low < high:
            middle = (low + high) >> 1
            if self.ids[middle] < row_id:
                low = middle + 1
            else:
                high = middle
        if low == self.size or self.ids[low] != row_id:
            raise KeyError(row_id)
        return low

    def mark(self, ids, int64_t bit):
        for row_id in ids:
            self.bits[self.position(row_id)] |= bit

    def action(self, int64_t row_id):
        return self.actions[self.position(row_id)]

    def count(self, unsigned char action):
        cdef Py_ssize_t row, found = 0
        for row in range(self.size):
            found += self.actions[row] == action
        return found

    def removed(self):
        cdef array.array found = new_column(self.size - self.count(KEEP) - self.count(ERASED))
        cdef Py_ssize_t row, count = 0
        for row in range(self.size):
            if self.actions[row] != KEEP and self.actions[row] != ERASED:
                found.data.as_longlongs[count] = self.ids[row]
                count += 1
        return found

    def erase(self, int64_t before, spared):
        cdef Py_ssize_t row
        spared = set(spared)
        erased = array.array("q")
        for row in range(self.size):
            if self.updated_at[row] < before and self.actions[row] == KEEP:
                if not self.bits[row] & HELD and self.ids[row] not in spared:
                    self.actions[row] = ERASED
                    erased.append(self.ids[row])
        return erased

    def repair(self):
        cdef Py_ssize_t row
        cdef int64_t bits
        with nogil:
            for row in range(self.size):
                bits = self.bits[row]
                if bits & HELD:
                    continue
                if bits & flags.NO_MESSAGES and not bits & (flags.LOCKED | flags.INITIALIZING):
                    self.actions[row] = MISSING
                elif bits & flags.UNREACHABLE:
                    self.actions[row] = DM_SCOPE

    cdef inline bint removable(self, Py_ssize_t row, int64_t wanted) noexcept nogil:
        if self.actions[row] != KEEP or self.bits[row] & wanted != wanted:
            return False
        return not is_protected(self.bits[row])

    cpdef Py_ssize_t places_used(self) noexcept:
        cdef Py_ssize_t row, used = 0
        for row in range(self.size):
            used += self.actions[row] == KEEP and not self.bits[row] & flags.ARCHIVED
        return used

    def drop_probes(self, int64_t before):
        cdef Py_ssize_t row
        with nogil:
            for row in range(self.size):
                if self.bits[row] & flags.PROBE and self.updated_at[row] < before:
                    if self.removable(row, 0):
                        self.actions[row] = MODEL_RUN

    def drop_stale(self, const long long[::1] cutoffs not None, const long long[::1] rules=None):
        cdef Py_ssize_t row, rule, last = cutoffs.shape[0] - 1
        cdef int64_t bits
        cdef bint by_rule = rules is not None
        if last < 0 or by_rule and rules.shape[0] != self.size:
            raise ValueError("a cutoff is needed, and one rule a row")
        with nogil:
            for row in range(self.size):
                rule = rules[row] if by_rule and 0 <= rules[row] < last else last
                if self.updated_at[row] >= cutoffs[rule] or self.actions[row] != KEEP:
                    continue
                # A rule that names a group or a thread applies to it.
                bits = self.bits[row] if rule == last else self.bits[row] & ~flags.DURABLE
                if not is_protected(bits):
                    self.actions[row] = STALE

    def drop_cron_runs(self, int64_t before, const long long[::1] rules=None):
        cdef Py_ssize_t row
        cdef bint by_rule = rules is not None
        if by_rule and rules.shape[0] != self.size:
            raise ValueError("one rule a row is needed")
        with nogil:
            for row in range(self.size):
                if self.updated_at[row] < before and not (by_rule and rules[row] >= 0):
                    if self.removable(row, flags.CRON_RUN | flags.FINISHED_RUN):
                        self.actions[row] = FINISHED

    def cap(self, Py_ssize_t places, ids_in_key_order):
        self.cut(places, ids_in_key_order, flags.FINISHED_RUN, FINISHED)
        self.cut(places, ids_in_key_order, 0, CAPPED)

    cdef cut(self, Py_ssize_t places, ids_in_key_order, int64_t wanted, unsigned char action):
        """Remove the oldest rows that have the `wanted` flags, until all rows fit the places."""
        cdef Py_ssize_t row, candidates = 0, room, tied = 0
        cdef int64_t edge = INT64_MAX
        for row in range(self.size):
            candidates += self.removable(row, wanted)
        room = max(0, places - (self.places_used() - candidates))
        if room >= candidates:
            return
        if room:
            edge = self.newest(room, wanted)
        with nogil:
            for row in range(self.size):
                if not self.removable(row, wanted):
                    continue
                if self.updated_at[row] > edge:
                    room -= 1
                elif self.updated_at[row] < edge:
                    self.actions[row] = action
                else:
                    self.actions[row] = TIED
                    tied += 1
        if 0 < room < tied:
            for row_id in ids_in_key_order(edge):
                row = self.position(row_id)
                if self.actions[row] == TIED and room:
                    self.actions[row] = KEEP
                    room -= 1
        for row in range(self.size):
            if self.actions[row] == TIED:
                self.actions[row] = KEEP if room else action

    cdef int64_t newest(self, Py_ssize_t rank, int64_t wanted) except? -1:
        """The time of the `rank`th newest removable row, by a heap of that size."""
        cdef array.array column = new_column(rank)
        cdef long long* heap = column.data.as_longlongs
        cdef Py_ssize_t row
        with nogil:
            for row in range(rank):
                heap[row] = INT64_MIN
            for row in range(self.size):
                if self.updated_at[row] > heap[0] and self.removable(row, wanted):
                    replace_oldest(heap, rank, self.updated_at[row])
        return heap[0]
