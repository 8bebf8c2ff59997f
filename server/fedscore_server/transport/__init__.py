"""How messages reach the hospitals: TLS, the Fleet endpoint, Flower grids, and which node is which site."""
