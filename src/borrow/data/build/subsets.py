"""Forgetting the users, items and orders that no row names any more."""

from dataclasses import replace

import numpy as np

from borrow.arrays import Indices, Mask, Offsets, SparseRows, owners
from borrow.data.build.orders import FIRST_HASH
from borrow.data.ids import Ids
from borrow.data.parsing.codes import present, renumbering
from borrow.data.signals import Interactions, Links, Side, Signals


def compacted(signals: Signals, ids: Ids) -> tuple[Signals, Ids]:
    """The indices that reading only these rows would give, since leaving ids out never reorders the rest."""
    logs = signals.interactions.values()
    users = present(_named_beside_logs(signals, "user"), signals.n_users)
    for rows in logs:
        users |= np.diff(rows.indptr) > 0
    items: dict[str | None, Mask] = {None: present(_named_beside_logs(signals, "item"), signals.n_items)}
    for rows in logs:
        items[rows.domain] = present([rows.item], rows.n_items) | items.get(rows.domain, False)
    codes = [rows.order[rows.order < FIRST_HASH] for rows in logs if rows.order is not None]
    orders = renumbering(present(codes, max((int(code.max(initial=0)) + 1 for code in codes), default=0)))
    sides = {"user": users, "item": items[None]}

    def renumbered_orders(old: Indices) -> Indices:
        new, without_id = old.copy(), old < FIRST_HASH
        new[without_id] = orders[old[without_id]]
        return new

    def renumbered(rows: Interactions) -> Interactions:
        return replace(
            rows,
            indptr=_rows_kept(rows.indptr, users),
            item=renumbering(items[rows.domain])[rows.item],
            n_items=int(items[rows.domain].sum()),
            order=None if rows.order is None else renumbered_orders(rows.order),
        )

    n_known = signals.n_known_users
    kept = Signals(
        int(users.sum()),
        int(users[n_known:].sum()),
        signals.target_name,
        {name: renumbered(rows) for name, rows in signals.interactions.items()},
        {
            name: replace(table, index=renumbering(sides[table.side])[table.index])
            for name, table in signals.attributes.items()
        },
        {name: _links_kept(links, sides[links.side]) for name, links in signals.links.items()},
        negative=signals.negative,
    )
    domains = {name: known.keep(items[name]) for name, known in ids.domains.items() if name in items}
    return kept, Ids(ids.users.keep(users[:n_known]), ids.items.keep(items[None]), domains)


def _named_beside_logs(signals: Signals, side: Side) -> list[Indices]:
    named = [table.index for table in signals.attributes.values() if table.side == side]
    for links in signals.links.values():
        if links.side == side:
            named += [owners(links.neighbours.indptr), links.neighbours.indices]
    return named


def _rows_kept(indptr: Offsets, kept: Mask) -> Offsets:
    """Offsets without the rows that are not kept, all of which are empty."""
    return indptr.compress(np.append(kept, True))


def _links_kept(links: Links, kept: Mask) -> Links:
    indptr, neighbours, weights = links.neighbours
    return Links(links.side, SparseRows(_rows_kept(indptr, kept), renumbering(kept)[neighbours], weights))
