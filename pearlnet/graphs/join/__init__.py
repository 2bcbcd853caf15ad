"""Join graphs: clusters of bounded size, with loops between them."""
