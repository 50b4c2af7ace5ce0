"""Timings beside the peers, and PSNR tables. Run from a checkout; none of it ships."""
