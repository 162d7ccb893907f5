# Work on whole images at a small size, so that shapes can change.
recipe: reshape
