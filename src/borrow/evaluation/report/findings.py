"""The result in plain sentences, and the notes that are needed to read it rightly."""

from collections.abc import Iterator

from borrow.data.reading import counted
from borrow.evaluation.report.words import (
    Record,
    figure,
    judged_by,
    listed,
    metric_name,
    percent,
    sliced,
    span,
    task_of,
)

_SPLITS = {
    "leave-last-out": "Each user's last order was held out, if they had an earlier one.",
    "next-item": "Each user's last step was held out. The one before came with the request, untrained on.",
    "session": "Some users' last sessions were held out. Each was asked about one step, given those before.",
    "leave-one-out": "One item of each user who has several was held out at random.",
    "random": "Pairs of a user and an item were held out at random.",
    "k-fold": "Pairs of a user and an item were dealt into folds, and each fold was held out in turn.",
    "cold-users": "Some users' whole target history was held out.",
    "cold-items": "Some items were held out of every signal. Lists were drawn from those items alone.",
    "column": "The rows that the table marks as test were held out.",
}
_RULES = {
    "none": "could hold what a user already had",
    "target": "left out what a user already had",
    "all": "left out all that a user had touched",
}


def findings(result: Record) -> list[str]:
    lacked = result["lists"] and result["lists"]["users_without"]
    covered = f"Your lists lack {counted(lacked or 0, 'user')} with test rows; no model is judged on them."
    return _verdicts(result) + ([covered] if lacked else [])


def _verdicts(result: Record) -> list[str]:
    if not result["enough"]:
        return [
            f"There is too little to judge: the split holds out rows of {counted(result['users'], 'user')}, "
            f"and a figure needs {result['min_users']}. Hold out more, or lower the minimum (--min-users)."
        ]
    sentences = list(_of_models(result, result["metric"]))
    if result["revenue"] and "rank" in result["tasks"]:
        sentences += _of_revenue(result)
    sentences += _of_signals(result)
    sentences += _of_order(result)
    for task in list(result["tasks"].values())[1:]:
        sentences += _of_models(result, task["metric"])
        sentences += _verdicts_on(result, task["metric"])
    return sentences


def _of_revenue(result: Record) -> Iterator[str]:
    for model in judged_by(result, "revenue"):
        if model["role"] in ("model", "lists") and (value := model["metrics"]["revenue"]) is not None:
            ends = span(*(model["intervals"]["revenue"] or ()))
            yield (
                f"A list from {model['name']} captures {figure(value)} of {result['revenue']!r} "
                f"(95% interval {ends})."
            )


def _of_models(result: Record, metric: str) -> Iterator[str]:
    """The best of the models asked for, against the best baseline, the given lists and the next model."""
    models = [model for model in judged_by(result, metric) if model["metrics"][metric] is not None]
    asked, baselines, given = (
        [model for model in models if model["role"] == role] for role in ("model", "floor", "lists")
    )
    if not asked:
        return
    best, name = asked[0], metric_name(metric, result["k"])
    rivals = [(model, f"the best baseline, {model['name']}") for model in baselines[:1]]
    rivals += [(model, model["name"]) for model in given + asked[1:2]]
    sentences = [_against(result, best, *rival, metric) for rival in rivals]
    sentences = sentences or [
        f"{best['name']} has no rival here: {name} is {figure(best['metrics'][metric])}."
    ]
    if task_of(metric) == "rank":
        share, wanted = percent(best["metrics"]["hit_rate"]), "rated highly" if result["rated"] else "took"
        sentences[0] += f" Its lists hold {share} of the held-out items that users {wanted}."
    yield from sentences


def _against(result: Record, model: Record, rival: Record, called: str, metric: str) -> str:
    names = {model["name"], rival["name"]}
    pair = next(pair for pair in result["comparisons"] if {pair["model"], pair["against"]} == names)
    ours, theirs = model["metrics"][metric], rival["metrics"][metric]
    scores = f"{metric_name(metric, result['k'])} is {figure(ours)} against {figure(theirs)}"
    verdict, relative = (pair["metrics"][metric][key] for key in ("verdict", "relative"))
    if verdict == "no evidence":
        return f"{model['name']} cannot be told from {called}: {scores}, a gap that could be chance."
    ahead = (verdict == "better") == (pair["model"] == model["name"])
    margin = (
        f", {percent(abs(ours - theirs) / theirs)} {'better' if ahead else 'worse'}"
        if theirs and relative
        else ""
    )
    return f"{model['name']} {'beats' if ahead else 'loses to'} {called}: {scores}{margin}."


def _of_signals(result: Record) -> Iterator[str]:
    signals, together = result["signals"], result["audit"]["together"]
    name = metric_name(result["metric"], result["k"])
    if len(signals) > 1:
        by = f"{name} by {_by(together)}"
        yield {
            "helps": f"The signals help together: they improve {by} over the target alone.",
            "hurts": f"The signals hurt together: they worsen {by} from the target alone.",
            "no evidence": f"No evidence for the signals together: their gain in {name} could be chance.",
        }[together["verdict"]]
    for signal in signals:
        if signal["verdict"] != "no evidence":
            way = "improves" if signal["verdict"] == "helps" else "worsens"
            interval = (
                f"{figure(signal['gain'], True)}; 95% interval {span(signal['low'], signal['high'], True)}"
            )
            effect = f"it {way} {name} by {_by(signal)} ({interval})"
            yield f"The {signal['name']} signal {signal['verdict']}: {effect}.{_for_whom(result, signal)}"
    if unsure := [signal for signal in signals if signal["verdict"] == "no evidence"]:
        names, most = (
            listed([signal["name"] for signal in unsure], "or"),
            max(signal["high"] or 0 for signal in unsure),
        )
        beside = "beside the other signals, " if len(signals) > 1 else ""
        sentence = (
            f"No evidence for {names}: {beside}any gain in {name} is probably at most {figure(most, True)}."
        )
        if spare := [
            signal["name"] for signal in unsure if signal["alone"] and signal["alone"]["verdict"] == "helps"
        ]:
            sentence += f" Tried alone, {listed(spare)} did help, so the others already tell much the same."
        elif len(unsure) == len(signals) > 1 and together["verdict"] == "helps":
            sentence += " So they stand in for one another; a full audit tries each alone."
        yield sentence


def _of_order(result: Record) -> Iterator[str]:
    if (test := result["audit"]["order"]) and test["gain"] is not None:
        name = metric_name(test["metric"], result["k"])
        if test["verdict"] == "no evidence":
            yield f"No evidence for the order of events: its gain in {name} could be chance."
        else:
            way = "improves" if test["verdict"] == "helps" else "worsens"
            yield f"The order of events {test['verdict']}: it {way} {name} by {_by(test)}."


def _by(test: Record) -> str:
    return figure(abs(test["gain"])) if test["relative"] is None else percent(abs(test["relative"]))


def _for_whom(result: Record, signal: Record) -> str:
    groups = sliced(signal, "history")
    sure = [part for part in groups if part["verdict"] == signal["verdict"]]
    if not sure or sum(part["gain"] is not None for part in groups) < 2:
        return ""
    part = max(sure, key=lambda part: abs(part["gain"]))
    history = "no items" if part["group"] == "none" else f"{part['group']} items"
    users = counted(part["users"], "user")
    return f" The effect is largest for the {users} with {history} in their {result['target']} history."


def _verdicts_on(result: Record, metric: str) -> Iterator[str]:
    tests = {
        signal["name"]: signal["metrics"][metric]
        for signal in result["signals"]
        if metric in signal["metrics"]
    }
    sure = [
        f"the {name} signal {test['verdict']} by {_by(test)}"
        for name, test in tests.items()
        if test["verdict"] != "no evidence"
    ]
    if any(test["gain"] is not None for test in tests.values()):
        yield f"Signals by {metric_name(metric, result['k'])}: {listed(sure) or 'no evidence for any'}."


def notes(result: Record) -> list[str]:
    return [*_on_the_split(result), *_on_the_protocol(result)]


def _on_the_split(result: Record) -> Iterator[str]:
    split = result["split"]
    if split["kind"] == "time":
        windows = split["windows"]
        first, last = windows[0]["name"].partition(" to ")[0], windows[-1]["name"].partition(" to ")[2]
        yield f"The split is by time: {counted(len(windows), 'window')}, from {first} to {last}."
    else:
        yield _SPLITS[split["kind"]]
    signals = split["signals"]
    untimed = [name for name, signal in signals.items() if not (signal["timed"] and split["timed"])]
    hidden = split["kind"] == "cold-items" or (split["cut"] == "pair" and result["exclude"] == "all")
    if split["cut"] == "instant":
        yield "Every signal with timestamps was cut where the held-out rows begin."
    elif split["cut"] == "user":
        yield "Signals with timestamps were cut at each user's own held-out rows. Others' later rows stayed."
    elif hidden:
        yield "Held-out pairs were removed from every signal."
    elif split["timed"]:
        yield "The split ignores time: models saw later rows too, though none on a held-out pair."
    likes = [
        name
        for name in (signals if split["cut"] == "pair" else untimed)
        if signals[name]["kind"] == "ratings"
    ]
    if likes and not hidden:
        yield f"Rows of {listed(likes)} on a held-out pair were removed."
    events = [name for name in untimed if signals[name]["kind"] == "events"]
    if events and not hidden and not result["rated"]:
        yield (
            f"Without timestamps, a held-out item's rows in {listed(events)} stayed in training. "
            "If some of them came after it was taken, the figures are too high."
        )
    if split["cut"] != "pair" and (whole := [name for name in untimed if signals[name]["kind"] == "domains"]):
        yield f"Without timestamps, all of {listed(whole)} stayed in training."


def _on_the_protocol(result: Record) -> Iterator[str]:
    if "rank" in result["tasks"]:
        rule = f"{_RULES[result['exclude']]} (exclude {result['exclude']})"
        yield f"Lists of {result['k']} {rule}. No candidates were sampled."
        if result["rated"]:
            yield "A list is right where it holds an item that the user rated at or above the mean."
        if ruled_out := result["split"]["ruled_out"]:
            yield f"Not counted, as the rules forbid them in a list: {counted(ruled_out, 'held-out pair')}."
    if given := result["lists"]:
        yield "Your lists are judged fairly only if they were made without the held-out rows."
        if given["unknown_items"]:
            yield f"In {counted(given['unknown_items'], 'place')}, your lists hold an item not in the data."
    for model in result["fitted"]:
        yield f"{model['name']} " + (
            "may have seen held-out rows, so it was fitted again with its own settings, effort and seed."
            if model["refitted"]
            else "has seen only rows from before the first window, and was judged as it is, with no audit."
        )
    if unusable := result["audit"]["unusable"]:
        yield f"{result['audit']['model']} cannot take {listed(unusable, 'or')}, so there is no verdict."
    if result["enough"]:
        units = "items" if result["split"]["kind"] == "cold-items" else "users"
        yield f"Intervals are 95%, from a paired bootstrap over {units}, so about one in twenty misses."
        if result["signals"]:
            yield "A signal helps only if the model does worse both without it and with it shuffled."
