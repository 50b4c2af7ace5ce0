"""Methods that replace a pixel with a weighted mean of its neighbours."""
