"""Indexes users' images. `opening.open_dataset` is the way in."""
