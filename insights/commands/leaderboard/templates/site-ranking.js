// The ranking: its tabs, its rows, and the devices that only other views have.

const PAGE = 100; // rows drawn at a time, which keeps ten thousand usable
const MOST_ELSEWHERE = 12;
const byJob = groupBy(workloads, (each) => each.job);
const UNFILTERED = { q: "", vendor: "", only: "", rows: "" };

// The view of a workload that is most like the current one. One that has no rows yet is named by its title.
function nearestView(workload, tier, dtype) {
  let candidates = viewsOf(workload);
  for (const fits of [(view) => view.tier === tier, (view) => view.dtype === dtype]) {
    if (candidates.some(fits)) candidates = candidates.filter(fits);
  }
  if (workload === opening.workload && workload !== state.workload) return opening.id;
  return candidates.sort((a, b) => b.rows.length - a.rows.length)[0]?.id ?? workload.title;
}

function drawTabs(id, tabs) {
  const list = byId(id);
  const focused = list.contains(document.activeElement);
  const choose = ([, , view]) => go({ view, rows: "" });
  const button = (tab) =>
    element("button", { role: "tab", "aria-controls": "ranking", "aria-selected": tab[1], tabindex: tab[1] ? 0 : -1, onclick: () => choose(tab) }, tab[0]);
  list.replaceChildren(...tabs.map(button));
  list.hidden = !tabs.length;
  list.onkeydown = (event) => {
    const at = tabs.findIndex(([, selected]) => selected);
    const next = { ArrowLeft: at - 1, ArrowRight: (at + 1) % tabs.length, Home: 0, End: -1 }[event.key];
    if (next === undefined || event.altKey) return;
    event.preventDefault();
    choose(tabs.at(next));
  };
  if (focused) list.querySelector("[aria-selected=true]")?.focus();
}

function drawSwitches() {
  const { view, workload } = state;
  const own = viewsOf(workload);
  const tiers = [...new Set([...Object.keys(TIERS), ...own.map((other) => other.tier)])].filter((tier) => own.some((other) => other.tier === tier));
  const near = (each) => nearestView(each, view?.tier, view?.dtype);
  const first = (group) => bestBy(group, (each) => [each === workload, viewsOf(each).length > 0, each.model === workload.model]);
  drawTabs("jobs", [...byJob].map(([job, group]) => [group[0].job_title, job === workload.job, near(first(group))]));
  drawTabs("workloads", byJob.get(workload.job).map((each) => [each.label, each === workload, near(each)]));
  byId("work").selectedIndex = workloads.indexOf(workload);
  byId("work").oninput = () => go({ view: near(workloads[byId("work").selectedIndex]), rows: "" });
  drawTabs("tiers", tiers.map((tier) => [TIERS[tier] ?? tier, tier === view.tier, nearestView(workload, tier, view.dtype)]));
  drawTabs("dtypes", own.filter((other) => other.tier === view.tier).map((other) => [other.dtype, other === view, other.id]));
  const unit = view?.unit ?? `${workload.unit}/s`;
  const what = unit === "score" ? "The score is 10 times the images trained a second." : `${capital(unit)}; higher is faster.`;
  const serves = workload.job === SERVING;
  const usual = serves ? "Each device is at its fastest within the latency target." : `The usual batch is ${workload.batch}.`;
  byId("about").textContent = view ? `${what} ${data.about[view.ranking]} ${usual}` : "";
  byId("rule").textContent = data.rules[serves ? "serving" : "batch"];
  byId("batch").textContent = serves ? "Users" : "Batch";
  byId("unit").textContent = capital(unit);
  byId("joule").textContent = `${capital(workload.unit)}/J`;
}

function sorted(rows) {
  const name = state.sort.replace("-", "");
  const direction = (name === "card" ? 1 : -1) * (state.sort.startsWith("-") ? -1 : 1);
  for (const header of document.querySelectorAll("[data-sort]")) {
    if (header.dataset.sort === name) header.setAttribute("aria-sort", direction > 0 ? "ascending" : "descending");
    else header.removeAttribute("aria-sort");
  }
  return rows.sort((a, b) => {
    const [x, y] = [a[name], b[name]];
    if (x === null || y === null) return (x === null) - (y === null); // unknown comes last
    return direction * (name === "card" ? collator.compare(x, y) : x - y);
  });
}

function entry(row, top) {
  const { owner } = row;
  const picked = state.picked.includes(owner);
  const box = element("input", { type: "checkbox", "aria-label": `Compare ${owner.name}`, onchange: () => toggle(owner) });
  box.checked = picked;
  const memory = owner.memory && !/\dGB/.test(owner.name) && `${owner.memory} GB`;
  const about = dotted(owner.vendor, owner.architecture, memory, row.tuned_with, isReduced(row) && "TF32 convolutions", latencyOf(row), row.note);
  const machines = row.votes.length && small(counted(row.votes.length, "machine"));
  return element(
    "tr",
    { class: `entry ${row.kind}${picked ? " picked" : ""}` },
    element("td", { class: "rank number" }, String(row.rank)),
    element("td", { class: "device" }, deviceLink(owner, row.view), markBadges(row.marks, row.kind), small(about)),
    element("td", { class: "score" }, meter(row, top)),
    element("td", { class: `joule number${row.per_joule ? "" : " none"}` }, figure(row.per_joule)),
    element("td", { class: `batch number${row.job === SERVING ? " users" : ""}` }, String(row.batch)),
    element("td", { class: "source" }, badge(row.kind), machines),
    element("td", { class: "pick" }, element("label", {}, box)),
  );
}

function toggle(device) {
  const picked = state.picked.includes(device) ? state.picked.filter((other) => other !== device) : [...state.picked, device];
  go({ pick: picked.map((each) => each.name) }, "replace");
  [...document.querySelectorAll(".pick input")].find((box) => box.ariaLabel === `Compare ${device.name}`)?.focus({ preventScroll: true });
}

function drawElsewhere(wanted) {
  const here = new Set(state.view?.rows.map((row) => row.owner));
  const absent = wanted.filter((device) => !here.has(device));
  const item = (device) => {
    const rows = device.figures.filter((row) => row.ranked);
    const link = (row) => element("a", { class: "action", href: address({ view: row.view.id, q: state.q || device.name, only: "" }) }, titleOf(row.view));
    return element("li", {}, deviceLink(device), rows.slice(0, 4).map(link));
  };
  const more = absent.length > MOST_ELSEWHERE && element("li", { class: "aside" }, `And ${counted(absent.length - MOST_ELSEWHERE, "other")}: search to find one.`);
  const list = element("ul", {}, absent.slice(0, MOST_ELSEWHERE).map(item), more);
  const isNews = absent.length && (state.q || state.view === opening);
  byId("elsewhere").replaceChildren(...(isNews ? [element("h2", {}, "In other views only"), list] : []));
}

function missesTarget(device) {
  const rows = device.figures.filter((row) => row.view === state.view);
  return rows.length > 0 && !rows.some((row) => row.ranked);
}

function unmatched({ name, similar }) {
  const instead = similar.length > 3 ? `${similar.length} others` : similar.map((device) => device.name).join(", ");
  return notice(`No device is called \u201c${name}\u201d.${instead && ` Shown in its place, with a similar name: ${instead}.`}`);
}

function drawRanking() {
  drawSwitches();
  for (const name of ["q", "vendor", "only"]) if (byId(name).value !== state[name]) byId(name).value = state[name];
  const { found, unknown } = search(state.q);
  const isWanted = (device) => (!state.vendor || device.vendor === state.vendor) && (!(found.size + unknown.length) || found.has(device));
  const isKept = (row) => !state.only || (state.only === "single" ? !/^\d+ x /.test(row.card) : row.kind === state.only);
  const all = state.view?.rows ?? [];
  const rows = sorted(all.filter((row) => isWanted(row.owner) && isKept(row)));
  const shown = rows.slice(0, state.rows);
  const top = rows.reduce((most, row) => Math.max(most, row.value), 0);
  byId("rows").replaceChildren(...shown.map((row) => entry(row, top)));
  const kinds = Object.keys(KINDS).filter((kind) => all.some((row) => row.kind === kind));
  byId("legend").replaceChildren(...kinds.map((kind) => element("li", {}, badge(kind), ` ${KINDS[kind]}`)));

  let status = (shown.length < all.length ? `${shown.length} of ` : "") + `${counted(all.length, "device")}.`;
  if (!rows.length) status = all.length ? "Nothing matches in this view." : `No results yet. To be the first, measure with ${state.workload.flags}, and add your device.`;
  const missing = state.workload.job === SERVING ? [...devices.values()].filter((device) => isWanted(device) && missesTarget(device)) : [];
  if (missing.length) status = `${all.length ? `${status} ` : ""}Not ranked, since no run met the latency target: ${missing.map((device) => device.name).join(", ")}.`;
  byId("status").textContent = status;
  byId("unmatched").replaceChildren(...unknown.map(unmatched));
  const chart = state.workload.job === SERVING && servingChart(state.view, [...rows.map((row) => row.owner), ...missing]);
  byId("curves").replaceChildren(...(chart ? [chart] : []));
  byId("more").hidden = shown.length === rows.length;
  byId("reset").hidden = rows.length === all.length || shown.length < rows.length;
  drawElsewhere([...devices.values()].filter(isWanted));
  drawTray();
}

const vendors = new Set([...devices.values()].map((device) => device.vendor));
for (const vendor of [...vendors].sort(collator.compare)) byId("vendor").append(element("option", { value: vendor }, vendor));
// On a phone this menu replaces two rows of tabs, which would push the ranking off the screen.
for (const group of byJob.values()) byId("work").append(element("optgroup", { label: group[0].job_title }, group.map((each) => element("option", {}, each.title))));
// A search is one step for Back, not one a letter.
byId("q").oninput = () => go({ q: byId("q").value, rows: "" }, state.q ? "replace" : "push");
for (const name of ["vendor", "only"]) byId(name).oninput = () => go({ [name]: byId(name).value, rows: "" });
for (const header of document.querySelectorAll("[data-sort]")) {
  const { sort } = header.dataset;
  header.firstChild.onclick = () => go({ sort: state.sort === sort ? `-${sort}` : sort });
}
byId("more").onclick = () => {
  const first = state.rows;
  go({ rows: first + PAGE }, "replace");
  document.querySelectorAll(".entry .name")[first].focus();
};
byId("reset").onclick = () => {
  go(UNFILTERED);
  byId("q").focus();
};
