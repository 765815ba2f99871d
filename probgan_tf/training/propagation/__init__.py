"""Label propagation: a cross-validated teacher that is fitted before the first step."""
