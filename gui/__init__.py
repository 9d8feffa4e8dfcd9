"""The plugin's desktop additions. They call algorithms and compute nothing."""
