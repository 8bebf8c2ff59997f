"""What may leave a hospital: the release path, the policy, and the limits on queries."""
