"""Evidence for what a unit means: its maps, what feeds it, its facets, and what it does."""
