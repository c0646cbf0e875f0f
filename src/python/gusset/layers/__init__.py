"""File trees as tar layers, which images and the roots of sandboxes are both made of."""
