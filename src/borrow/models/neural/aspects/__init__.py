"""What ACN, CATN and ANR share: their documents, offsets, training and scoring."""
