"""SVAE: lists of purchases from purchases and browses."""
