"""Self-contained pages of plots, each with its table.

`page` renders sections, whose plots `charts` draws from their own rows. The other modules each make one page.
"""
