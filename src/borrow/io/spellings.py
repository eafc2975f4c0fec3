"""The column names that have a role, without letter case or punctuation."""


def _with_id(nouns: str) -> str:
    endings = ("", "id", "no", "number", "code", "key")
    return " ".join(noun + ending for noun in nouns.split() for ending in endings)


def _joined(starts: str, ends: str) -> str:
    return " ".join(start + end for start in starts.split() for end in ends.split())


_SESSIONS = "session sessionid sessionkey visitid visitkey gasessionid"
_BEHAVIOURS = "behaviour behavior event action interaction"
PRODUCTS = "article book game movie song track video"
"""Names of an item column that could as well be an item."""

_TIERS = {
    "user": (
        _with_id("user customer cust visitor member client reviewer buyer shopper") + " uid",
        "username",
        "userpseudoid anonymousid distinctid",
        "email customeremail billingemail emailbilling useremail",
        _SESSIONS,  # without users, a session is its own visitor
    ),
    "item": (
        _with_id(f"item product sku {PRODUCTS}")
        + " stockid stockno stocknumber stockcode stockkey iid asin isbn",
        "lineitemsku productsku itemsku",
        "stock",  # nearly always how many there are, beside the item's own column
    ),
    "rating": (
        "rating ratings stars starrating bookrating userrating overall",
        "score",
        "myrating yourrating",
        "eventvalue",
    ),
    "timestamp": (
        "timestamp time date datetime ts createdat unixreviewtime "
        + _joined("event order invoice purchase", "time date"),
        "eventtimestamp datecreated originaltimestamp",
    ),
    "order": (
        _with_id("order invoice basket receipt").replace("ordernumber", "transactionid"),
        "ecommercetransactionid",
    ),
    "position": ("position", "ordernumber", "sequence sequencenumber seq", "step"),
    "session": (_SESSIONS, "visit sessionno sessionnumber visitno visitnumber"),
    "weight": ("weight quantity qty count plays playcount", "lineitemquantity productqty itemquantity"),
    "text": ("text review reviewtext reviewbody comment", "myreview"),
    "behaviour": (f"{_BEHAVIOURS} {_joined(_BEHAVIOURS, 'type name')}", "feedbacktype", "type"),
    "domain": ("domain",),
    "neighbour": (_with_id("neighbour neighbor friend followee relateditem similaritem"),),
    "split": ("",),
}
SPELLINGS = {role: [set(tier.split()) for tier in tiers] for role, tiers in _TIERS.items()}
"""For each role, the usual names and then vaguer ones. A later set counts only if no earlier one is found."""

PLATFORMS = {
    "Shopify": {"user": "email", "item": "lineitemsku", "order": "name", "timestamp": "createdat"},
    "WooCommerce": {"user": "emailbilling", "item": "sku", "order": "ordernumber", "timestamp": "orderdate"},
    "Google Analytics 4": {"timestamp": "eventtimestamp", "behaviour": "eventname"},
    "Goodreads": {"item": "bookid", "rating": "myrating", "timestamp": "dateadded"},
}
"""Exports whose names are too vague, or too many, to go by one at a time. All of them must be present."""

_RETURNS = {
    *("return", "returns", "returned", "productreturn", "orderreturned", "itemreturned"),
    *("refund", "refunds", "refunded", "orderrefunded", "chargeback", "chargebacks"),
    *("cancel", "cancels", "cancelled", "canceled", "cancellation", "cancellations", "ordercancelled"),
}
DISLIKES = {
    *("dislike", "dislikes", "disliked", "thumbsdown", "thumbdown", "downvote", "downvotes", "downvoted"),
    *("hide", "hides", "hidden", "dismiss", "dismissed", "notinterested", "block", "blocked"),
}
IMPRESSIONS = {
    *("impression", "impressions", "itemimpression", "productimpression", "viewitemlist"),
    *("shown", "itemshown", "displayed", "exposure", "exposures", "exposed"),
}
NEGATIVE_BEHAVIOURS = _RETURNS | DISLIKES | IMPRESSIONS
