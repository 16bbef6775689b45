"""From an image to its adapted models, and from those to the divergence between two images."""
