"""Reading, checking, scaling and batching the two domains."""
