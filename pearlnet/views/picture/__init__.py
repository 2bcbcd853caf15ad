"""Networks as SVG pictures."""
