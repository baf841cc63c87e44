"use strict";
// Names and notes come from strangers, so they only ever enter the page as text nodes.

const PAGE = 100; // rows drawn at a time, which keeps ten thousand usable
const byId = (id) => document.getElementById(id);
const { views, tiers, reduced } = JSON.parse(byId("data").textContent);
const collator = new Intl.Collator("en", { numeric: true });

for (const view of views) {
  view.rows.forEach((row, position) => {
    Object.assign(row, { view, rank: position + 1, count: row.runs.length });
    row.source = row.count ? "verified" : "published";
    row.text = [row.device, row.vendor, row.architecture, row.platform, row.setup, row.note].join(" ").toLowerCase();
  });
}

const state = { view: views[0], sort: "score", descending: true, limit: PAGE, picked: [], open: new Set() };

function element(tag, attributes, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node[name] = value;
    else node.setAttribute(name, value);
  }
  node.append(...children.filter(Boolean));
  return node;
}

function figure(value) {
  if (!value) return "\u2013";
  return value.toLocaleString("en", value >= 100 ? { maximumFractionDigits: 0 } : { minimumSignificantDigits: 3, maximumSignificantDigits: 3 });
}

const dotted = (...parts) => parts.filter(Boolean).join(" \u00b7 ");
const isReduced = (row) => row.arithmetic !== row.view.dtype;
const filters = ["search", "vendor", "source"].map(byId);

// The ranking

function matching() {
  const [search, vendor, source] = filters.map((filter) => filter.value);
  const words = search.toLowerCase().split(/\s+/);
  const rows = state.view.rows.filter(
    (row) => (!vendor || row.vendor === vendor) && (!source || row.source === source) && words.every((word) => row.text.includes(word)),
  );
  const { sort, descending } = state;
  return rows.sort((a, b) => {
    const [x, y] = [a[sort], b[sort]];
    if (x === undefined || y === undefined) return (x === undefined) - (y === undefined); // unknown comes last
    return (descending ? -1 : 1) * (sort === "device" ? collator.compare(x, y) : x - y);
  });
}

function entry(row, top) {
  const name = element("button", { class: "name", "aria-expanded": state.open.has(row) }, row.device);
  const box = element("input", { type: "checkbox", "aria-label": `Compare ${row.device}`, onchange: () => pick(row) });
  const bar = element("span", { class: "track" }, element("i", { style: `width: ${(100 * row.score) / top}%` }));
  const about = dotted(row.architecture, row.platform, row.setup, isReduced(row) && "TF32 convolutions");
  const badge = row.count ? `\u2713 Verified${row.count > 1 ? ` \u00d7${row.count}` : ""}` : "Published";
  const line = element(
    "tr",
    { class: `entry ${row.source}` },
    element("td", { class: "rank number" }, String(row.rank)),
    element("td", { class: "device" }, name, element("small", {}, about)),
    element("td", { class: "score" }, element("div", { class: "meter" }, element("b", {}, figure(row.score)), bar)),
    element("td", { class: `joule number${row.perJoule ? "" : " none"}` }, figure(row.perJoule)),
    element("td", { class: "batch number" }, String(row.batch)),
    element("td", { class: "source" }, element("span", { class: "badge" }, badge)),
    element("td", { class: "pick" }, element("label", {}, box)),
  );
  line.row = row;
  name.onclick = () => {
    if (state.open.delete(row)) line.nextSibling.remove();
    else {
      state.open.add(row);
      line.after(details(row));
    }
    name.setAttribute("aria-expanded", state.open.has(row));
  };
  return state.open.has(row) ? [line, details(row)] : [line];
}

function details(row) {
  const runs = row.runs.map(([file, score, interval, date, platform, host, torch, note, checked]) =>
    element(
      "li",
      {},
      element("b", {}, figure(score)),
      interval !== null && ` \u00b1${interval.toFixed(2)}%`,
      ` \u00b7 ${dotted(date, platform, host, torch && `torch ${torch}`, note, `checked against float64: ${checked}`)} \u00b7 `,
      element("a", { href: file }, "Raw file"),
    ),
  );
  const sentences = [
    `${figure(row.score / 10)} images a second${row.count > 1 ? `, the median of ${row.count} runs` : ""}.`,
    isReduced(row) && `It ran in ${reduced}.`,
    row.credit && row.note && `Note: ${row.note}.`,
    row.credit && `Not verified. Published in ${row.credit}.`,
  ];
  const summary = element("p", {}, sentences.filter(Boolean).join(" "));
  const list = element("ul", {});
  for (const run of runs) list.append(run);
  return element("tr", { class: "details" }, element("td", { colspan: 7 }, summary, list));
}

function drawRows() {
  const rows = matching();
  const shown = rows.slice(0, state.limit);
  const top = rows.reduce((most, row) => Math.max(most, row.score), 0);
  byId("rows").replaceChildren(...shown.flatMap((row) => entry(row, top)));
  const all = state.view.rows.length;
  const total = `${all.toLocaleString("en")} ${all === 1 ? "entry" : "entries"}`;
  byId("status").textContent = !rows.length
    ? "Nothing matches in this tier and precision."
    : shown.length < all ? `${shown.length.toLocaleString("en")} of ${total}` : total;
  byId("more").hidden = shown.length === rows.length;
  byId("reset").hidden = rows.length === all || shown.length < rows.length;
  for (const header of document.querySelectorAll("[data-sort]")) {
    if (header.dataset.sort === state.sort) header.setAttribute("aria-sort", state.descending ? "descending" : "ascending");
    else header.removeAttribute("aria-sort");
  }
  markPicked();
}

// Two devices side by side

function pick(row) {
  state.picked = state.picked.includes(row) ? state.picked.filter((other) => other !== row) : [...state.picked.slice(0, 1), row];
  markPicked();
  drawPair();
}

function markPicked() {
  for (const line of document.querySelectorAll(".entry")) {
    line.querySelector("input").checked = line.classList.toggle("picked", state.picked.includes(line.row));
  }
}

// The picked row in its own view; elsewhere that device's best, since rows come fastest first.
function counterpart(row, view) {
  return row.view === view ? row : view.rows.find((other) => other.device === row.device && other.source === row.source);
}

function ratio(first, second) {
  if (!first || !second) return "\u2013";
  if (first.arithmetic !== second.arithmetic) return "no ratio: only one used TF32";
  return `${figure(second.score / first.score)}\u00d7`;
}

function drawPair() {
  const { picked } = state;
  byId("versus").hidden = !picked.length;
  if (picked.length < 2) {
    const hint = picked.map((row) => element("p", {}, `${row.device} is picked. Tick a second device, in any tab.`));
    return byId("pair").replaceChildren(...hint);
  }
  const small = (text) => text && element("small", {}, text);
  const cell = (row) =>
    element("td", { class: "number" }, figure(row?.score), small(row && `batch ${row.batch}`), small(row?.perJoule && `${figure(row.perJoule)} img/J`));
  const lines = views.flatMap((view) => {
    const pair = picked.map((row) => counterpart(row, view));
    if (!pair.some(Boolean) || (pair[0] === pair[1] && !picked.includes(pair[0]))) return [];
    const label = element("th", { scope: "row" }, `${view.tier} ${view.dtype}`);
    const line = element("tr", {}, label, ...pair.map(cell), element("td", { class: "number" }, element("b", {}, ratio(...pair))));
    return [{ line, both: pair.every(Boolean) }];
  });
  lines.sort((a, b) => b.both - a.both);
  const heading = (title, under) => element("th", { scope: "col", class: "number" }, title, small(under));
  const head = element("tr", {}, element("td", {}), ...picked.map((row) => heading(row.device, row.source)), heading("Speed", "second over first"));
  byId("pair").replaceChildren(element("table", {}, element("thead", {}, head), element("tbody", {}, ...lines.map(({ line }) => line))));
}

// Tabs, and the address that remembers them

function drawTabs(id, names, current, choose) {
  const list = byId(id);
  const focused = list.contains(document.activeElement);
  const tab = (name) =>
    element("button", { role: "tab", "aria-controls": "ranking", "aria-selected": name === current, tabindex: name === current ? 0 : -1, onclick: () => choose(name) }, name);
  list.replaceChildren(...names.map(tab));
  list.onkeydown = (event) => {
    const at = names.indexOf(current);
    const next = { ArrowLeft: at - 1, ArrowRight: (at + 1) % names.length, Home: 0, End: -1 }[event.key];
    if (next === undefined || event.altKey) return;
    event.preventDefault();
    choose(names.at(next));
  };
  if (focused) list.querySelector("[aria-selected=true]").focus();
}

// Only views with rows exist, so any request lands on one.
function show(tier, dtype) {
  const ofTier = views.filter((view) => view.tier === tier);
  state.view = ofTier.find((view) => view.dtype === dtype) ?? fullest(ofTier.length ? ofTier : views.filter((view) => view.tier === views[0].tier));
  const { view } = state;
  drawTabs("tiers", [...new Set(views.map((other) => other.tier))], view.tier, (name) => choose(name, view.dtype));
  drawTabs("dtypes", views.filter((other) => other.tier === view.tier).map((other) => other.dtype), view.dtype, (name) => choose(view.tier, name));
  byId("about").textContent = tiers[view.tier];
  refresh();
}

function fullest(candidates) {
  return candidates.reduce((best, view) => (view.rows.length > best.rows.length ? view : best));
}

function choose(tier, dtype) {
  show(tier, dtype);
  history.replaceState(null, "", `#${state.view.tier}/${state.view.dtype}`);
}

function refresh() {
  state.limit = PAGE;
  drawRows();
}

const vendors = new Set(views.flatMap((view) => view.rows.map((row) => row.vendor)));
for (const vendor of [...vendors].sort(collator.compare)) byId("vendor").append(element("option", { value: vendor }, vendor));
for (const filter of filters) filter.oninput = refresh;
for (const header of document.querySelectorAll("[data-sort]")) {
  header.firstChild.onclick = () => {
    const { sort } = header.dataset;
    state.descending = sort === state.sort ? !state.descending : sort !== "device";
    state.sort = sort;
    refresh();
  };
}
byId("more").onclick = () => {
  const first = state.limit;
  state.limit += PAGE;
  drawRows();
  document.querySelectorAll(".name")[first].focus();
};
byId("reset").onclick = () => {
  for (const filter of filters) filter.value = "";
  refresh();
  filters[0].focus();
};
byId("unpick").onclick = () => {
  state.picked = [];
  markPicked();
  drawPair();
};
window.onhashchange = () => show(...location.hash.slice(1).split("/"));
window.onhashchange();
