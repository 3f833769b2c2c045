"""Graph outputs to p-values, sets, intervals and reasons, in numpy alone."""
