"use strict";
// Text from the results reaches the page only as text nodes, through `element`.

const report = JSON.parse(document.getElementById("data").textContent);
const PAGE = 100;
const LEVELS = ["≤ ⅛", "≤ ¼", "≤ ½", "≤ 1", "≤ 2", "≤ 10", "≤ 100", "≤ 1,000", "more", "∞"];
const FILTERS = ["q", "status", "op", "dtype", "order"];
const NO_DTYPE = "none";

const byId = (id) => document.getElementById(id);
const count = (number) => number.toLocaleString("en-US");
const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
const isBad = (status) => report.bad.includes(status);
const tone = (status) => (isBad(status) ? "bad" : ["passed", "recorded", "ok"].includes(status) ? "good" : "other");
const percent = (share) => (share > 0 && share < 0.01 ? "<1%" : `${Math.round(share * 100)}%`);
const relativeError = (gain) => (gain === 0 ? "any error" : gain >= 1e-4 && gain < 100 ? `${figure(gain * 100, 2)}%` : gain.toExponential(1));
const printable = (text) =>
  text.replace(/[\0-\t\v-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g, (one) => {
    const code = one.charCodeAt(0).toString(16);
    return code.length > 2 ? `\\u${code}` : `\\x${code.padStart(2, "0")}`;
  });

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children.filter(Boolean).map((child) => (child instanceof Node ? child : printable(child))));
  return node;
}

function tally(items, keyOf) {
  const lists = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (lists.has(key)) lists.get(key).push(item);
    else lists.set(key, [item]);
  }
  return lists;
}

const facts = (pairs) => pairs.map(([name, value]) => element("div", "", element("dt", "", name), element("dd", "", value)));

// The overview

for (const one of report.cases) one.dtype ||= NO_DTYPE;
const byStatus = tally(report.cases, (one) => one.status);
const byOp = tally(report.cases, (one) => one.op);
const dtypes = [...tally(report.cases, (one) => one.dtype)].sort((a, b) => b[1].length - a[1].length).map(([name]) => name);
const isRun = report.cases.some((one) => one.call !== undefined || one.module !== undefined);
const badCount = report.cases.filter((one) => isBad(one.status)).length;

function drawHeader() {
  const statuses = [...byStatus].sort(([a], [b]) => isBad(b) - isBad(a));
  const words = statuses.map(([status, cases]) => element("span", tone(status), `${count(cases.length)} ${status}`));
  byId("headline").append(...(words.length ? words.flatMap((word) => [", ", word]).slice(1) : ["No case ran"]));
  if (report.not_finite) byId("headline").prepend(element("span", "bad", "The run has NaN or infinity"), ": ");
  byId("command").textContent = `golden ${report.command} · ${plural(report.cases.length, "case")} in ${report.seconds.toFixed(1)} s`;
  document.title = `${byId("headline").textContent} · golden`;
  for (const [status, cases] of statuses) {
    byId("totals").appendChild(element("span", tone(status))).style.flexGrow = cases.length;
  }
  byId("environment").append(...facts(Object.entries(report.environment)));
  byId("stopped").hidden = report.complete;
  byId("stopped").append(printable(`This run is incomplete: ${report.stopped_by}`));
  byId("coverage").hidden = !report.coverage;
  byId("coverage").append(report.coverage);
  byId("skips").hidden = !report.skips.length;
  byId("skips").firstChild.append(`Why ${plural(byStatus.get("skipped")?.length ?? 0, "case")} did not run`);
  for (const [reason, number] of report.skips.slice(0, PAGE)) {
    byId("skips").lastChild.append(element("tr", "", element("td", "", count(number)), element("td", "", reason)));
  }
}

function drawGroups() {
  byId("groups-section").hidden = !report.groups.length;
  report.groups.forEach((group, number) => {
    const size = group.cases.length;
    const share = group.diagnosed < size ? ` (${count(group.diagnosed)} of them)` : "";
    const summary = group.diagnosis ? group.diagnosis.text + share : report.cases[group.cases[0]].reason.slice(0, 200);
    const condition = group.condition || (size > 1 ? "nothing found that sets these apart" : report.cases[group.cases[0]].id);
    const passing = group.passing > 0 && element("small", "", ` (${count(group.passing)} such cases pass)`);
    const button = element("button", "group",
      element("span", "size bad", count(size), element("small", "", group.status)),
      element("span", "", element("b", "", group.op), `: ${condition}`, passing),
      element("span", "faint", summary));
    button.onclick = () => choose(state.get("group") === String(number) ? {} : { group: number });
    byId("groups").append(button);
  });
}

function gridCell(op, dtype, cases) {
  const bad = cases.filter((one) => isBad(one.status)).length;
  const passed = cases.filter((one) => one.status === "passed");
  const most = passed.reduce((largest, one) => Math.max(largest, one.used ?? 0), 0);
  const inconclusive = cases.filter((one) => one.status === "inconclusive").length;
  const ran = bad + inconclusive + passed.length;
  const button = bad ? element("button", "bad", `${count(bad)} of ${count(ran)}`)
    : inconclusive ? element("button", "other", `${count(inconclusive)} of ${count(ran)} inconclusive`)
    : passed.length ? element("button", "good", `✓ ${percent(most)}`)
    : element("button", tone(cases[0].status), cases[0].status);
  button.title = [...tally(cases, (one) => one.status)].map(([status, some]) => `${count(some.length)} ${status}`).join(", ");
  button.onclick = () => choose({ op, dtype });
  return button;
}

function drawGrid() {
  const body = element("tbody", "");
  const badIn = new Map([...byOp].map(([op, cases]) => [op, cases.filter((one) => isBad(one.status)).length]));
  for (const [op, cases] of [...byOp].sort(([a], [b]) => badIn.get(b) - badIn.get(a))) {
    const cells = tally(cases, (one) => one.dtype);
    const row = dtypes.map((dtype) => element("td", "", cells.has(dtype) && gridCell(op, dtype, cells.get(dtype))));
    body.append(element("tr", "", element("th", "id", op), ...row));
  }
  byId("grid").append(element("thead", "", element("tr", "", ...["", ...dtypes].map((name) => element("th", "", name)))), body);
}

// One case

function figure(value, digits = 6) {
  return typeof value === "number" && !Number.isInteger(value) ? String(Number(value.toPrecision(digits))) : String(value);
}

function heatMap({ shape, rows }) {
  const canvas = element("canvas", "");
  [canvas.width, canvas.height] = [rows[0].length, rows.length];
  const style = getComputedStyle(document.documentElement);
  const colours = LEVELS.map((_, level) => style.getPropertyValue(`--level${level}`));
  const context = canvas.getContext("2d");
  rows.forEach((row, y) => [...row].forEach((level, x) => {
    context.fillStyle = colours[level];
    context.fillRect(x, y, 1, 1);
  }));
  const width = shape.at(-1) ?? 1;
  const height = shape.slice(0, -1).reduce((product, size) => product * size, 1);
  const span = (cell, cells, size) => `${Math.floor((cell * size) / cells)}:${Math.floor(((cell + 1) * size) / cells)}`;
  canvas.onmousemove = (event) => {
    const cell = (offset, length, cells) => Math.max(0, Math.min(Math.floor((offset / length) * cells), cells - 1));
    const x = cell(event.offsetX, canvas.clientWidth, canvas.width);
    const y = cell(event.offsetY, canvas.clientHeight, canvas.height);
    canvas.title = `rows ${span(y, canvas.height, height)}, columns ${span(x, canvas.width, width)}: ${LEVELS[rows[y][x]]}`;
  };
  const ends = ["0", `last axis across, ${plural(height, "row")} down`, count(width - 1)].map((text) => element("span", "", text));
  return element("div", "heat",
    element("h3", "", "Error over budget", element("small", "", `[${shape.join(", ")}]`)), canvas, element("div", "ends", ...ends));
}

function histogram(counts) {
  const longest = Math.log1p(Math.max(...counts));
  const cells = counts.flatMap((number, level) => {
    const bar = element("span", "bar");
    bar.style.width = `${(100 * Math.log1p(number)) / longest}%`;
    bar.style.background = `var(--level${level})`;
    return [element("span", "label", LEVELS[level]), bar, element("span", "", number > 0 && count(number))];
  });
  return element("div", "", element("h3", "", "Elements", element("small", "", "log scale")), element("div", "histogram", ...cells));
}

function worstElements(elements) {
  const row = (tag, texts) => element("tr", "", ...texts.map((text) => element(tag, "", text)));
  const rows = elements.map(({ index, actual, expected, permitted }) => {
    const digits = [6, 9].find((some) => figure(actual, some) !== figure(expected, some)) ?? 17;
    return row("td", [`[${index.join(", ")}]`, figure(actual, digits), figure(expected, digits), figure(permitted, 2)]);
  });
  const head = element("thead", "", row("th", ["index", "actual", "expected", "permitted"]));
  return element("div", "", element("h3", "", "Worst elements"), element("table", "worst", head, element("tbody", "", ...rows)));
}

function pictures(finding, named) {
  const map = finding.error_map;
  const worst = map?.worst.length ? map.worst : finding.worst && [finding.worst];
  return worst && element("div", "", named && element("h3", "", finding.name),
    element("div", "pictures", map && heatMap(map), map && histogram(map.histogram), worstElements(worst)));
}

function command(text) {
  const line = element("pre", "", text);
  const button = element("button", "", "Copy");
  button.onclick = async () => {
    getSelection().selectAllChildren(line);
    await navigator.clipboard.writeText(line.textContent);
    button.textContent = "Copied";
  };
  return element("div", "command", line, button);
}

const reasonParts = (one) => (one.diagnosis ? [one.headline, one.diagnosis] : [one.reason, ""]);

function detail(one) {
  const [measured, diagnosis] = reasonParts(one);
  const wrong = (one.outputs ?? []).filter((finding) => finding.problem);
  const pairs = [
    ["operator", one.op],
    ...(one.inputs ?? []).map((text, number) => [`input.${number}`, text]),
    ...(one.detects ?? []).map(([name, gain]) => [`${name} detects`, relativeError(gain)]),
    ...(one.tags ? [["tags", one.tags.join(", ")]] : []),
    ...Object.entries(one.notes ?? {}).filter(([name]) => !["module_path", "calls"].includes(name)),
    ...Object.entries(one.standards ?? {}).map(([name, passes]) => [name, passes ? "passes" : "fails"]),
  ];
  return element("div", "detail",
    diagnosis && element("p", "diagnosis", element("b", "", "Diagnosis: "), diagnosis),
    measured && element("p", "", measured),
    element("dl", "", ...facts(pairs)),
    ...wrong.map((finding) => pictures(finding, wrong.length > 1)),
    one.traceback && element("pre", "", one.traceback),
    one.rerun && command(one.rerun));
}

function budget({ used, status }) {
  if (used === null || (used <= 1 && status !== "passed")) return element("span", "budget");
  const fill = element("span", "");
  fill.style.width = `${Math.min(used, 1) * 100}%`;
  const text = used <= 1 ? percent(used) : used < 1000 ? `${figure(used, 2)}×` : ">999×";
  const node = element("span", `budget ${used > 1 ? "bad" : used > 0.8 ? "other" : "good"}`, text, element("span", "meter", fill));
  node.title = "How much of its budget the case used";
  return node;
}

function power({ weakest }) {
  if (weakest === undefined) return element("span", "power");
  const node = element("span", `power ${weakest >= 1 ? "other" : "faint"}`, `detects ${relativeError(weakest)}`);
  node.title = "The smallest relative error of a whole output that would fail, for the case's least sharp output";
  return node;
}

function caseRow(one, open) {
  const [measured, diagnosis] = reasonParts(one);
  const brief = diagnosis || measured || (one.inputs ?? []).join("  ");
  const row = element("details", "case", element("summary", "",
    element("span", `badge ${tone(one.status)}`, one.status), element("span", "id", one.id), element("span", "brief", brief),
    power(one), budget(one)));
  const fill = () => row.children.length === 1 && row.append(detail(one));
  row.ontoggle = fill;
  row.open = open;
  if (open) fill();
  return row;
}

// The list. Its filters live in the address, so that a link shows a colleague the same view.

let state = new URLSearchParams();
let matching = [];

const searchText = (one) => (one.text ??= [one.id, one.op, one.reason, ...(one.inputs ?? []), ...(one.tags ?? [])].join("\n").toLowerCase());

function chosenCases() {
  const [query, status, op, dtype, order] = FILTERS.map((name) => state.get(name) ?? "");
  const words = query.toLowerCase().split(/\s+/).filter(Boolean);
  const group = state.has("group") && report.groups[Number(state.get("group"))];
  const cases = (group ? group.cases.map((position) => report.cases[position]) : ordered).filter((one) =>
    (!status || one.status === status || (status === "bad" && isBad(one.status)))
    && (!state.has("module") || isWithin(one.module, state.get("module"))) && (!state.has("step") || String(one.step) === state.get("step"))
    && (!op || one.op === op) && (!dtype || one.dtype === dtype) && words.every((word) => searchText(one).includes(word)));
  if (order === "source") cases.sort((a, b) => a.position - b.position);
  else if (["used", "weakest", "seconds"].includes(order)) cases.sort((a, b) => (b[order] ?? -1) - (a[order] ?? -1));
  return cases;
}

function drawMore() {
  const list = byId("cases");
  const start = list.children.length;
  list.append(...matching.slice(start, start + PAGE).map((one, number) => caseRow(one, start + number === 0 && isBad(one.status))));
  byId("more").hidden = list.children.length >= matching.length;
  byId("more").textContent = `Show more (${count(matching.length - list.children.length)} left)`;
}

function drawCases() {
  matching = chosenCases();
  for (const name of FILTERS) byId(name).value = state.get(name) ?? "";
  [...byId("groups").children].forEach((button, number) => button.setAttribute("aria-pressed", state.get("group") === String(number)));
  const scope = [state.has("group") && "in the chosen group", state.has("module") && `in ${state.get("module")}`, state.has("step") && `step ${state.get("step")}`];
  byId("count").textContent = printable([`${count(matching.length)} of ${count(report.cases.length)}`, ...scope.filter(Boolean)].join(", "));
  byId("clear").hidden = !state.toString();
  byId("cases").replaceChildren();
  drawMore();
  if (!matching.length) byId("cases").append(element("p", "empty", "No case matches."));
}

function choose(filters) {
  state = new URLSearchParams(Object.entries(filters).filter(([, value]) => value !== ""));
  drawCases();
  history.replaceState(null, "", `#${state}`);
}

function drawFilters() {
  const offer = (id, pairs) => pairs.forEach(([value, text]) => byId(id).append(new Option(printable(text ?? value), value)));
  const each = (names) => [...names].sort().map((name) => [name]);
  offer("status", [["", "Any status"], ...(badCount ? [["bad", "Any bad status"]] : []), ...each(byStatus.keys())]);
  offer("op", [["", "Any operator"], ...each(byOp.keys())]);
  offer("dtype", [["", "Any dtype"], ...each(dtypes)]);
  offer("order", [["", "Bad cases first"], ["used", "Most budget used"], ["weakest", "Least sharp"],
    ["seconds", "Slowest"], ["source", isRun ? "Execution order" : "Source order"]]);
  for (const name of FILTERS) byId(name).oninput = () => choose({ ...Object.fromEntries(state), [name]: byId(name).value });
  byId("clear").onclick = () => choose({});
  byId("more").onclick = drawMore;
}

report.cases.forEach((one, position) => (one.position = position));
const ordered = [...new Set([
  ...(isRun ? [] : report.groups).flatMap((group) => group.cases.map((position) => report.cases[position])),
  ...report.cases.filter((one) => isBad(one.status)),
  ...(byStatus.get("inconclusive") ?? []),
  ...report.cases,
])];
drawHeader();
drawRun();
drawGroups();
drawGrid();
drawFilters();
window.onhashchange = () => {
  state = new URLSearchParams(location.hash.slice(1));
  drawCases();
};
window.onhashchange();
