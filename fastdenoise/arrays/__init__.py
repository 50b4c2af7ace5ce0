"""What users' arrays mean: their axes, their missing pixels, and a sample that stands for the whole."""
