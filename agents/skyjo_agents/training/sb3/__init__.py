"""`--algo sb3`: sb3-contrib's MaskablePPO."""
