"""An evaluation as sentences, a terminal table and a page. It takes the plain data that `--json` writes."""
