"use strict";
// The parts of the page that only a model's run has: where it first went wrong, its modules, and its error by layer.
// This file comes before report.js, and its functions use that file's helpers when `drawRun` is called.

const MOST_STEPS = 8;
const CHART = { width: 760, height: 270, left: 62, right: 14, top: 12, bottom: 70 };

const isWithin = (path, parent) => path !== undefined && (parent === "" || path === parent || path.startsWith(`${parent}.`));
const largest = (numbers) => numbers.reduce((most, one) => (typeof one === "number" && (most === null || one > most) ? one : most), null);

function drawFirsts() {
  for (const { title, place, words, id } of report.firsts) {
    const button = element("button", "first",
      element("small", "", title), element("b", "bad", place), element("span", "id", id), element("span", "faint", words));
    button.onclick = () => showCases({ q: id });
    byId("firsts").append(button);
  }
}

function showCases(filters) {
  choose(filters);
  byId("cases-section").scrollIntoView();
}

// The module tree. A branch is drawn when it is first opened, since a model may have thousands of modules.

function moduleNode(path, cases) {
  const start = path ? path.length + 1 : 0;
  const children = tally(cases.filter((one) => one.module !== path), (one) => one.module.slice(start).split(".")[0]);
  const bad = cases.filter((one) => isBad(one.status)).length;
  const status = bad ? "failed" : "passed";
  const button = element("button", bad ? "bad" : "faint", bad ? `${count(bad)} of ${count(cases.length)} bad` : plural(cases.length, "case"));
  button.onclick = () => showCases({ module: path });
  const row = element(children.size ? "summary" : "div", "module",
    element("span", `id ${bad ? "bad" : ""}`, path.split(".").at(-1) || "(model)"), button,
    budget({ used: largest(cases.map((one) => one.used)), status }));
  row.title = printable(path);
  if (path === report.firsts[0]?.module) row.id = "first-module";
  if (!children.size) return row;
  const node = element("details", "branch", row);
  node.ontoggle = () => {
    if (!node.open || node.children.length > 1) return;
    node.append(element("div", "", ...[...children].map(([name, some]) => moduleNode(path ? `${path}.${name}` : name, some))));
  };
  node.open = !path || children.size === 1 || isWithin(report.firsts[0]?.module ?? undefined, path);
  node.ontoggle();
  return node;
}

// The curves

// A layer is a numbered block such as `model.layers.3` with all that it holds, or a module outside any such block.
const layerOf = (path) => path.match(/^(?:[^.]*\.)*?\d+(?=\.|$)/)?.[0] ?? path;
const passOf = (one) => `step ${one.step ?? 0}${one.tags?.includes("backward") ? " backward" : ""}`;

function shape(tag, attributes, text) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  if (text) node.append(printable(text));
  return node;
}

// The first steps are drawn, and with them the step in which the run went wrong.
function shownPasses(cases) {
  const passes = [...tally(cases, passOf)];
  const wrong = passes.findIndex(([, some]) => some.some((one) => isBad(one.status)));
  const shown = wrong < MOST_STEPS ? passes.slice(0, MOST_STEPS) : [...passes.slice(0, MOST_STEPS - 1), passes[wrong]];
  return { shown, hidden: passes.length - shown.length };
}

// `valueOf` gives a layer's figure from its cases in one step, and `guideOf` that of the dashed line to compare it with.
function curve(title, hint, cases, valueOf, guideOf, guideName) {
  const layers = [...new Set(cases.map((one) => layerOf(one.module)))];
  const { shown, hidden } = shownPasses(cases);
  const pointsOf = (some, figureOf) => {
    const byLayer = tally(some, (one) => layerOf(one.module));
    return layers.flatMap((layer, column) => {
      const own = byLayer.get(layer);
      if (!own) return [];
      const point = { layer, column, step: own[0].step, value: figureOf(own, layer), bad: own.some((one) => isBad(one.status)) };
      return point.value !== null || point.bad ? [point] : [];
    });
  };
  const lines = shown.map(([name, some]) => ({ name, points: pointsOf(some, valueOf) }));
  const guide = pointsOf(cases, guideOf).filter((point) => point.value !== null);
  const powers = [...lines.flatMap((line) => line.points), ...guide].filter((point) => point.value > 0).map((point) => Math.log10(point.value));
  if (!powers.length) return null;
  // One enormous error must not flatten all the others, so the axis ends at 10,000 and larger ones are drawn there.
  const high = Math.min(Math.floor(largest(powers)) + 1, 4);
  const low = Math.min(high - 2, Math.floor(-largest(powers.map((power) => -power))));
  const [right, bottom] = [CHART.width - CHART.right, CHART.height - CHART.bottom];
  const x = (column) => CHART.left + ((column + 0.5) / layers.length) * (right - CHART.left);
  // A failure that has no figure, such as a NaN, is drawn at the top, and no error at all at the bottom.
  const y = (value) => (value === null || value > 10 ** high ? CHART.top : bottom - (Math.max(0, Math.log10(value) - low) / (high - low)) * (bottom - CHART.top));
  const through = (points) => points.map((point) => `${x(point.column)},${y(point.value)}`).join(" ");

  const chart = shape("svg", { viewBox: `0 0 ${CHART.width} ${CHART.height}`, role: "img", "aria-label": title });
  for (let power = high; power >= low; power -= Math.ceil((high - low) / 7)) {
    const level = y(10 ** power);
    const label = power > -4 ? count(Number(`1e${power}`)) + (power === 4 ? "+" : "") : `1e${power}`;
    chart.append(shape("line", { class: "rule", x1: CHART.left, x2: right, y1: level, y2: level }),
      shape("text", { x: CHART.left - 6, y: level + 4, "text-anchor": "end" }, (power === low ? "≤ " : "") + label));
  }
  layers.forEach((layer, column) => {
    const number = layer.match(/(?:^|\.)(\d+)$/)?.[1];
    if (column % Math.ceil((layers.length * 17) / (right - CHART.left))) return;
    const place = { x: x(column), y: bottom + 15 };
    const slanted = { "text-anchor": "end", transform: `rotate(-50 ${place.x} ${place.y - 5})` };
    chart.append(shape("text", { ...place, ...(number ? { "text-anchor": "middle" } : slanted) }, number ?? (layer.split(".").at(-1).slice(0, 12) || "(model)")));
  });
  chart.append(shape("polyline", { class: "guide", points: through(guide) }));
  lines.forEach(({ points }, number) => chart.append(shape("polyline", { class: `step${number}`, points: through(points) })));
  lines.forEach(({ name, points }, number) => points.forEach((point) => {
    const dot = shape("circle", { class: point.bad ? "bad" : `step${number}`, cx: x(point.column), cy: y(point.value), r: point.bad ? 5 : 2.5 });
    dot.append(shape("title", {}, `${point.layer || "(model)"}, ${name}: ${point.value === null ? "bad" : figure(point.value, 3)}`));
    dot.onclick = () => showCases({ module: point.layer, step: point.step ?? "" });
    chart.append(dot);
  }));
  const key = element("div", "key", ...lines.map(({ name }, number) => element("span", `step${number}`, name)),
    guide.length > 0 && element("span", "guide", guideName), hidden > 0 && element("small", "", `${count(hidden)} more not drawn`));
  return element("div", "curve", element("h3", "", title, element("small", "", hint)), chart, key);
}

// A layer's own output shows what has built up by its end. Where only its parts were judged, the worst of them does.
const atEnd = (field) => (cases, layer) =>
  largest(cases.filter((one) => one.module === layer).map((one) => one[field])) ?? largest(cases.map((one) => one[field]));

function drawRun() {
  drawFirsts();
  const cases = report.cases.filter((one) => one.module !== undefined);
  byId("run").hidden = !cases.length;
  if (!cases.length) return;
  // The charts are drawn at the size that they are shown at, so that their text stays readable in a narrow window.
  CHART.width = Math.max(300, byId("curves").clientWidth - 28);
  byId("tree").append(moduleNode("", cases));
  const curves = [
    curve("Each layer on its own", "error as a multiple of its budget", cases, (own) => largest(own.map((one) => one.used)), () => 1, "budget"),
    curve("Built up through the model", "relative error", cases.filter((one) => typeof one.drift === "number"), atEnd("drift"), atEnd("honest_drift"), "honest drift"),
  ].filter(Boolean);
  byId("curves").append(...curves);
  byId("curves").parentNode.hidden = !curves.length;
  // In a deep model, the module that went wrong first would otherwise be out of sight.
  const [tree, first] = [byId("tree"), byId("first-module")];
  if (first && first.offsetTop > tree.clientHeight * 0.7) tree.scrollTop = first.offsetTop - tree.clientHeight / 2;
}
