"""The most that one request may ask. Larger jobs are for the command line."""

BODY_BYTES = 1 << 20
HEAD_BYTES = 1 << 16
"""The address and the headers."""
SECONDS_TO_SEND = 10.0
"""For a whole request, from its first byte or the opening of its connection."""
SECONDS_FOR_THE_FILE = 60.0
"""How long an update waits for other writers of the model file."""
K = 1_000
HISTORY_ROWS = 1_000
"""Also the most links."""
BATCH_USERS = 1_000
PAIRS = 10_000
CART_ITEMS = 100
LISTED_ITEMS = 50_000
"""In each of `allow`, `deny` and `candidates`."""
PLACES = 20_000
"""The users of a batch, times `k`."""
AUDIENCE = 10_000
EXPLAINED_PLACES = 100
"""`PLACES` with `explain`, which scores each list many times over."""
EXPLAINED_ROWS = 20_000
"""`k` times the rows of the history, with `explain`."""
CONDITION_CHARACTERS = 1_000
TEXT_CHARACTERS = 20_000
FOUND = 100
"""The answers to a search."""
