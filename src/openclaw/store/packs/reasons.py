"""The reasons why a session or file is in a pack. These strings are stored on disk."""

MISSING = "prune-missing"
DM_SCOPE = "retire-dm-scope"
MODEL_RUN = "prune-model-run"
STALE = "prune-stale"
CAPPED = "cap-overflow"
FILE = "unreferenced-file"
DELETED = "deleted"
# An import found these beside the live sessions.
ORPHAN = "imported-orphan"
OLD_RESET = "imported-reset"
OLD_DELETED = "imported-deleted"
OLD_BACKUP = "imported-bak"

BY_CLEANUP = frozenset({MISSING, DM_SCOPE, MODEL_RUN, STALE, CAPPED, FILE})
LEFTOVERS = frozenset({ORPHAN, OLD_RESET, OLD_DELETED, OLD_BACKUP})
# These sessions were removed only to keep the store small, so their keys still find them.
EVICTED = frozenset({MODEL_RUN, STALE, CAPPED})
