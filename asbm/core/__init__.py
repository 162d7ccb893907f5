"""The mathematics and the vocabulary that both families share."""
