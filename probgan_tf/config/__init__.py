"""Settings, their defaults, presets and custom components."""
