"""One backbone for both families: a U-Net for images and an MLP for vectors."""
