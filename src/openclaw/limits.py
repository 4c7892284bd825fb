"""Every bound on size and nesting. docs/storage.md lists those that a user can meet."""

KIB = 1 << 10
MIB = 1 << 20

CONFIG_BYTES_MAX = 16 * MIB
# How deep a parser goes depends on the Python release, so the core counts the levels itself.
STORED_DEPTH_MAX = 900
REQUEST_DEPTH_MAX = 200
CONFIG_DEPTH_MAX = 64
INCLUDE_DEPTH_MAX = 10
INCLUDE_FILES_MAX = 2000

KEY_CHARS_MAX = 4096
ENTRY_BYTES_MAX = 32 * MIB
EVENT_BYTES_MAX = 64 * MIB
DAMAGED_PLACES_MAX = 10_000  # in one sessions.json
TIME_MS_MAX = 253_402_300_799_999  # the end of the year 9999

# A field of an entry this large is stored outside the row, once.
BULKY_BYTES_MIN = 512
# Text in a sealed chunk, unless it is a single event. History decompresses whole chunks.
CHUNK_BYTES_MAX = 128 * KIB
TAIL_BYTES_MAX = 32 * KIB

# One of the journal's 128 partitions is folded for each this many bytes that are written to it.
FOLD_STEP_BYTES = 512 * KIB
FOLD_STEP_ITEMS = 512  # sessions and receipts, in a step that is not paced by bytes
JOURNAL_RECORD_BYTES_MAX = 12 * KIB  # A larger update fills pages of its own anyway.
JOURNAL_DEBT_BYTES_MAX = 32 * MIB  # With folding this far behind, writes skip the journal.
HEAD_CACHE_BYTES_MAX = 24 * MIB

SCAN_ROWS_MAX = 32_768
BATCH_ROWS_MAX = 512
BATCH_BYTES_MAX = 2 * MIB
REMOVAL_ROWS_MIN = 8192
REMOVAL_STEPS_MAX = 32
BUSY_WAIT_MS_MAX = 30_000

# A purge builds anew each part of the search index that it touches, at about 10 s for this many.
SEARCH_PART_MESSAGES = 1_000_000
# A search reads this much that is not indexed yet by itself. With more, the index catches up first.
BACKLOG_KEYS_MAX, BACKLOG_BYTES_MAX = 512, 512 * KIB
QUERY_CHARS_MAX = 4096
SNIPPET_CHARS_MAX = 500
HITS_MAX = 25  # through the gateway
READ_SECONDS_MAX = 30  # in a gateway
SHORT_DEADLINE_SECONDS = 0.05  # with less time than this, a store starts no long read

# The gateway
HANDSHAKE_BYTES_MAX = 64 * KIB
HANDSHAKE_SECONDS_MAX = 15
HANDSHAKES_MAX = 2048  # connections that have not authenticated yet
FRAME_BYTES_MAX = 25 * MIB
UNSENT_BYTES_MAX = 50 * MIB  # for one client
REQUESTS_IN_FLIGHT_MAX = 1024  # for one client; at the limit, the gateway stops reading from it
COMMIT_REQUESTS_MAX = 512
LIST_ROWS_MAX = 1000
HISTORY_MESSAGES_MAX = 1000
HISTORY_BYTES_MAX = 8 * MIB
LABEL_CHARS_MAX = 512
ID_CHARS_MAX = 512
NOTICE_CHARS_MAX = 4096
WAITING_NOTICE_CHARS_MAX = 100_000  # for one session
UNSEEN_REPLIES_MAX = 5  # for one session
PAIRING_REQUESTS_MAX = 3  # that wait, for one account of a channel
ATTACHMENTS_MAX = 10
ATTACHMENT_BYTES_MAX = 18 * MIB  # for all of a message's together, so that they fit into a frame
IMPORTED_MEDIA_BYTES_MAX = 100 * MIB
QUOTATION_CHARS_MAX = 2000
RECEIPT_DAYS = 7
CATCH_UP_DAYS = RECEIPT_DAYS - 1  # A bridge fetches no message that is too old to be known again.
CATCH_UP_CHATS_MAX = 500
# The size of one transaction of a long job. Requests wait while it runs.
SLICE_ROWS_MAX = 128
SLICE_PAGES_MAX = 128

# Turns
WAITING_MESSAGES_MAX = 1000  # in one session's inbox, counting those that start no turn
REPLY_BYTES_MAX = 4 * MIB
TOOL_ROUNDS_MAX = 8
TOOL_CALLS_MAX = 16  # in one round
TOOL_RESULT_BYTES_MAX = 80 * KIB
SENDS_MAX = 25  # the sends and spawns that one message from a person may lead to
FINISHED_RUNS_MAX = 20_000
INCOGNITO_BYTES_MAX = 512 * MIB  # for one agent
CRON_RUNS_MAX = 2000  # for one job
IMAGES_IN_PROMPT_MAX = 8
IMAGE_PIXELS_MAX = 64_000_000  # A larger one is only named to the model.
COMPLETION_BYTES_MAX = 20 * MIB
HOOK_BYTES_MAX = 256 * KIB
TRACE_EVENT_BYTES_MAX = 256 * KIB
TRACE_SESSION_BYTES_MAX = 10 * MIB
TRACE_STORE_BYTES_MAX = 512 * MIB
TRACE_DAYS = 14
EXPORTED_EVENTS_MAX = 250_000
