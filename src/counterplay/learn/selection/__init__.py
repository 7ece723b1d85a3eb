"""Model selection across families by marginal likelihood."""
