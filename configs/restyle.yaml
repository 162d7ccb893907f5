# Change colour, contrast, texture and sharpness, at full resolution, and leave geometry alone.
recipe: restyle
