"""The factorisations that transfer from likes and dislikes to stars."""
