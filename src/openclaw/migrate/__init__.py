"""The stores that Node releases wrote: reading, importing and writing them again."""
