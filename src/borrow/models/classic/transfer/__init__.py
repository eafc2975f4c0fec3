"""What the factorisations that learn stars from thumbs share."""
