"""DML-A: ratings in two domains that have users in common."""
