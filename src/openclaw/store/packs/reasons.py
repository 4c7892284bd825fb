"""The reasons why a session or file is in a pack. These strings are stored on disk."""

MISSING = "prune-missing"
DM_SCOPE = "retire-dm-scope"
MODEL_RUN = "prune-model-run"
STALE = "prune-stale"
FINISHED = "prune-finished-run"
CAPPED = "cap-overflow"
FILE = "unreferenced-file"
DELETED = "deleted"
# An import found these beside the live sessions.
ORPHAN = "imported-orphan"
OLD_RESET = "imported-reset"
OLD_DELETED = "imported-deleted"
OLD_BACKUP = "imported-bak"

# A gateway's background maintenance adds this to its reasons.
BACKGROUND = "+background"

_TO_SAVE_SPACE = (MODEL_RUN, STALE, FINISHED, CAPPED)
BY_OPERATORS_CLEANUP = frozenset({MISSING, DM_SCOPE, FILE, *_TO_SAVE_SPACE})
BY_BACKGROUND_CLEANUP = frozenset(reason + BACKGROUND for reason in _TO_SAVE_SPACE)
BY_CLEANUP = BY_OPERATORS_CLEANUP | BY_BACKGROUND_CLEANUP
LEFTOVERS = frozenset({ORPHAN, OLD_RESET, OLD_DELETED, OLD_BACKUP})
# These sessions were removed only to keep the store small, so their keys still find them.
EVICTED = BY_BACKGROUND_CLEANUP.union(_TO_SAVE_SPACE)
