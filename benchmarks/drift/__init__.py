"""The drift alarm on real tables through real bundles, beside other detectors."""
