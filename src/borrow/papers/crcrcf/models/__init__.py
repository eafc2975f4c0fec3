"""CRCRCF, and the GC-MC that it is built on."""
