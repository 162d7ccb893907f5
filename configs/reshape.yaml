# Draw each image anew at a small size, so that shapes can change.
recipe: reshape
