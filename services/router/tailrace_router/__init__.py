"""The router: restores the order of events and packs them into frames, by channel."""
