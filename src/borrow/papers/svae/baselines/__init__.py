"""The factorisations that SVAE is compared with."""
