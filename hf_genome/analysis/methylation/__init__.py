"""Judges callers' 5mC calls as the Rockfish paper does.

`calls` finds each read's calls at CpGs. `store` sorts them, and the truth, by window of the reference.
`windows` joins them there, `contexts` says what kind of place each site is in, and `comparison` adds it all
up with the counts in `scores` and `profiles`.

A site is a number: twice the position of the CpG's C on the plus strand, plus 1 for the minus strand.
"""
