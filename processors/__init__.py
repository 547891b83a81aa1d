"""The batch fold, the commit order, and the two drivers that feed them."""
