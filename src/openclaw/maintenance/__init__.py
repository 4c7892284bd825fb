"""Jobs on a whole store: cleanup, restore, purge, copy, backup and export."""
