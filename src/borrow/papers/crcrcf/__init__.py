"""CRCRCF: star ratings from a few stars and many likes and dislikes."""
