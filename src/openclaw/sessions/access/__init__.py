"""Who may write through a bridge, who gets a turn, and who may give commands."""
