"""The strategy frequency estimation method (Dal Bó and Fréchette, 2011)."""
