"""Reshaping photographs: a bridge that starts near the identity, taught by a feature critic."""
