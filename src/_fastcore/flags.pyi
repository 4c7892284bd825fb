GLOBAL: int  # the key `global`
UNKNOWN: int  # the key `unknown`
MAIN: int
CRON: int
CRON_RUN: int
SUBAGENT: int
ACP: int
INCOGNITO: int
HIDDEN: int  # never listed
SYNTHETIC: int  # made by a job, not a person; it ages out even if it is also DURABLE
DURABLE: int  # a group, channel, thread or topic
PEER_DM: int  # a DM keyed by its sender
PROBE: int  # a model-run probe
GROUP_KIND: int  # listed as a group
CHAT_DIRECT: int
CHAT_GROUP: int
CHAT_CHANNEL: int
CHAT_AMBIGUOUS: int  # fits two chat shapes
AGENT_KEYED: int
LABELLED: int
ARCHIVED: int
LOCKED: int
PINNED: int
RUNNING: int
INITIALIZING: int
HAS_LINEAGE: int  # the entry names earlier transcripts
SPAWNED: int
FINISHED_RUN: int
IN_USE: int
NO_MESSAGES: int
UNREACHABLE: int  # the current routing sends no message here
