"""The one training loop, and what it needs: pairs, optimisers, checkpoints and logs."""
