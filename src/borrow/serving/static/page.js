// Titles and ids are other people's text: they reach the page only as text nodes.

const $ = id => document.getElementById(id);
const state = { model: null, token: null, user: null, added: [] };

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter(child => child != null));
  return node;
}

/** A number holds 15 digits for sure, so longer whole numbers become text, which finds the same id. */
function parse(json) {
  const quoted = token => (/^-?\d{16,}$/.test(token) ? `"${token}"` : token);
  return JSON.parse(json.replace(/"(?:[^"\\]|\\.)*"|-?\d[\d.eE+-]*/g, quoted));
}

async function ask(path, { query, body, signal } = {}) {
  const headers = { "Content-Type": "application/json" };
  if (state.token) headers.Authorization = `Bearer ${state.token}`;
  const address = query ? `${path}?${new URLSearchParams(query)}` : path;
  const method = body ? "POST" : "GET";
  const response = await fetch(address, { method, headers, signal, body: JSON.stringify(body) });
  const answer = parse(await response.text());
  if (response.ok) return answer;
  throw Object.assign(new Error(answer.detail), { status: response.status });
}

function report(error) {
  const locked = error?.status === 401;
  if (locked) $("login").hidden = false;
  $("problem").hidden = !error || (locked && !state.token);
  $("problem").textContent = locked ? "That is not the token." : (error?.message ?? "");
}

/** Calling the result abandons its earlier call, so that a slow answer never replaces a newer one. */
function latest(work) {
  let running;
  return () => {
    running?.abort();
    running = new AbortController();
    return work(running.signal).catch(error => error.name === "AbortError" || report(error));
  };
}

const nameOf = entry => String(entry.title ?? entry.item);
const can = ability => state.model.abilities.includes(ability);
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

function toned(node, signal) {
  const place = state.model.names.indexOf(signal);
  node.dataset.tone = place; // the style sheet leaves grey any that it has no colour for
  return node;
}

const tag = (signal, text = signal) => toned(element("span", { className: "tag" }, text), signal);

function eventRow(event, ...rest) {
  const signal = event.signal ?? state.model.target;
  const label = event.rating == null ? signal : `${signal} ${+event.rating.toFixed(2)}`;
  const name = element("span", { className: "name", title: nameOf(event) }, nameOf(event));
  return element("li", {}, tag(signal, label), name, ...rest);
}

function parts(signals) {
  const raising = Object.entries(signals ?? {}).filter(([, part]) => part > 0).sort((a, b) => b[1] - a[1]);
  if (!raising.length) return null;
  const labels = raising.map(([signal, part]) => `${signal} +${part.toPrecision(2)}`);
  const pieces = raising.map(([signal, part], place) => {
    const piece = toned(element("i", { title: labels[place] }), signal);
    piece.style.flexGrow = part / raising[0][1];
    return piece;
  });
  const bar = element("div", { className: "bar" }, ...pieces);
  return element("div", { className: "parts" }, bar, element("small", {}, labels.slice(0, 2).join(" · ")));
}

function listRow(entry) {
  const title = element("b", {}, nameOf(entry));
  const id = entry.title == null ? null : element("small", {}, String(entry.item));
  const repeat = entry.is_repeat ? element("span", { className: "tag" }, "again") : null;
  const reason = entry.reason ? element("p", { className: "reason" }, entry.reason) : null;
  const words = element("div", { className: "words" }, element("p", {}, title, id, repeat), reason);
  const score = element("span", { className: "score", title: "Score" }, entry.score.toPrecision(3));
  const add = element("button", { title: "Add to the history", hidden: !can("history") }, "+");
  add.ariaLabel = `Add ${nameOf(entry)} to the history`;
  add.onclick = () => addEvent(entry);
  return element("li", {}, words, parts(entry.signals), score, add);
}

const showList = latest(async signal => {
  if (!$("rules").reportValidity()) return;
  const body = {
    user: state.user,
    history: state.added.map(({ title, ...event }) => event),
    k: $("k").valueAsNumber,
    exclude: $("exclude").value || null,
    item_where: $("where").value.trim() || null,
    explain: can("explain"),
  };
  $("answer").ariaBusy = true;
  const answer = await ask("recommend", { body, signal });
  const nobody = state.added.length ? "For this history" : "For a home page";
  $("heading").textContent = state.user === null ? nobody : `For ${state.user}`;
  $("source").textContent = answer.source;
  $("list").replaceChildren(...answer.items.map(listRow));
  $("empty").hidden = answer.items.length > 0;
  $("answer").ariaBusy = false;
  report(null);
});

const showStored = latest(async signal => {
  const query = { user: state.user, limit: 50 };
  const { history } = state.user === null ? { history: [] } : await ask("history", { query, signal });
  $("stored").replaceChildren(...history.map(event => eventRow(event)));
  $("stored-heading").hidden = !history.length;
});

function pickUser(user) {
  state.user = user;
  $("user").value = user ?? "";
  showStored();
  showList();
}

function setAdded(events) {
  state.added = events;
  const rows = events.map(event => {
    const remove = element("button", { ariaLabel: `Remove ${nameOf(event)}` }, "×");
    remove.onclick = () => setAdded(events.filter(other => other !== event));
    return eventRow(event, remove);
  });
  $("added").replaceChildren(...rows);
  showList();
}

function addEvent({ item, title }) {
  const rating = $("rating").hidden ? null : $("rating").valueAsNumber;
  $("item").value = "";
  setAdded([...state.added, { item, title, signal: $("signal").value, rating }]);
}

/** Suggestions under `input`, from the endpoint `kind`. Enter takes `typed` of the text, or else the first. */
function suggest(input, kind, { row, pick, typed }) {
  const menu = $(`found-${kind}`);
  const box = input.parentNode;
  const search = latest(async signal => {
    const found = (await ask(kind, { query: { q: input.value, limit: 8 }, signal }))[kind];
    const choices = found.map(entry => element("button", { onclick: () => choose(entry) }, ...row(entry)));
    menu.replaceChildren(...choices.map(choice => element("li", {}, choice)));
    if (!found.length) menu.append(element("li", { className: "hint" }, "Nothing matches."));
    menu.hidden = !box.contains(document.activeElement);
  });
  const choose = entry => {
    pick(entry);
    document.activeElement.blur();
  };
  input.addEventListener("input", search);
  input.addEventListener("focus", search);
  menu.onmousedown = event => event.preventDefault(); // keeps the focus, and so the menu, until the click
  box.addEventListener("focusout", event => (menu.hidden ||= !box.contains(event.relatedTarget)));
  box.onkeydown = async event => {
    const stops = [input, ...menu.querySelectorAll("button")];
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (step) {
      event.preventDefault();
      stops[stops.indexOf(document.activeElement) + step]?.focus();
    } else if (event.key === "Escape") {
      menu.hidden = true;
    } else if (event.key === "Enter" && event.target === input) {
      if (typed) return choose(typed(input.value));
      await search();
      menu.querySelector("button")?.click();
    }
  };
}

function showRatingField() {
  $("rating").hidden = !state.model.rated.includes($("signal").value);
}

const start = latest(async signal => {
  const model = await ask("model", { signal });
  const others = Object.keys(model.signals).filter(name => name !== model.target);
  const onCatalogue = others.filter(name => ["events", "ratings"].includes(model.signals[name]));
  state.model = { ...model, names: [model.target, ...others] };
  const from = others.length ? ` Other signals: ${others.join(", ")}.` : "";
  const size = `${counted(model.users, "user")} and ${counted(model.items, "item")}`;
  $("about").textContent = `The model ${model.model}, on ${size}. Target: ${model.target}.${from}`;
  $("login").hidden = true;
  if (!can("recommend")) throw new Error("This model predicts ratings and makes no lists. See the API docs.");
  $("signal").replaceChildren(...[model.target, ...onCatalogue].map(name => new Option(name, name)));
  $("where-label").hidden = $("columns").hidden = !model.item_columns.length;
  $("columns").textContent = `An SQL condition on ${model.item_columns.join(", ")}.`;
  $("signal").disabled = $("item").disabled = !can("history");
  if (!can("history")) $("history-hint").textContent = `The model ${model.model} cannot use a fresh history.`;
  showRatingField();
  document.querySelector("main").hidden = false;
  await showList();
});

suggest($("user"), "users", { row: user => [String(user)], pick: pickUser, typed: text => text || null });
suggest($("item"), "items", {
  row: entry => [nameOf(entry), entry.title == null ? null : element("small", {}, String(entry.item))],
  pick: addEvent,
});
$("user").addEventListener("input", () => $("user").value || pickUser(null));
$("signal").onchange = showRatingField;
$("rules").onchange = showList;
$("rules").onsubmit = event => event.preventDefault();
$("login").onsubmit = event => {
  event.preventDefault();
  state.token = $("token").value.trim();
  start();
};
start();
