"""What the coordinator and the hospitals share: identities, messages, fixed point and masks."""
