"""Threads, shards, files and memory: what every layer needs."""
