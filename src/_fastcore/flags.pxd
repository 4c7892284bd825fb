# The bits of a row's flags. They are stored, so a value never changes its meaning.

cpdef enum:
    # From the key.
    GLOBAL = 1 << 0
    UNKNOWN = 1 << 1
    MAIN = 1 << 2
    CRON = 1 << 3
    CRON_RUN = 1 << 4
    SUBAGENT = 1 << 5
    ACP = 1 << 6
    INCOGNITO = 1 << 7
    HIDDEN = 1 << 8
    SYNTHETIC = 1 << 9
    DURABLE = 1 << 10
    PEER_DM = 1 << 11
    PROBE = 1 << 12
    GROUP_KIND = 1 << 13
    CHAT_DIRECT = 1 << 14
    CHAT_GROUP = 1 << 15
    CHAT_CHANNEL = 1 << 16
    CHAT_AMBIGUOUS = 1 << 17
    AGENT_KEYED = 1 << 18
    # From the entry, which may also set DURABLE and GROUP_KIND.
    LABELLED = 1 << 19
    ARCHIVED = 1 << 20
    LOCKED = 1 << 21
    PINNED = 1 << 22
    RUNNING = 1 << 23
    INITIALIZING = 1 << 24
    HAS_LINEAGE = 1 << 25
    SPAWNED = 1 << 26
    FINISHED_RUN = 1 << 27  # A cron, hook or sub-agent session whose last run has ended.
    # Set while planning; never stored.
    IN_USE = 1 << 28
    NO_MESSAGES = 1 << 29
    UNREACHABLE = 1 << 30
