"""How messages reach the hospitals: the Fleet endpoint, Flower grids, and which node is which site."""
