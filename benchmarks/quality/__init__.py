"""demur beside its peers, on the same splits of real tables."""
