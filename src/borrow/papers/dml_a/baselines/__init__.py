"""CMF, EMCDR and R-DFM."""
