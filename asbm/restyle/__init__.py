"""The restyle recipe: a bridge that changes colour, contrast and texture, and moves nothing."""
