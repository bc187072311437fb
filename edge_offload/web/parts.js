// What the pages share. Strings only ever become text nodes.
const data = JSON.parse(document.getElementById("data").textContent);
const main = document.querySelector("main");
const PALETTE = ["#146ecd", "#e07b00", "#1a9b6c", "#b8489b", "#7d8896", "#c8362d", "#7a5cd6", "#8a7a1c", "#1aa3b8"];
const ROUTES = { local: "#7d8896", cloud: "#146ecd", fallback: "#e07b00", dropped: "#b8489b", error: "#c8362d" };

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}
const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const percent = (share) => `${Math.round(100 * share)}%`;
const short = (number) => String(Number(number.toPrecision(3)));
const bytes = (count) =>
  count >= 1e6 ? `${short(count / 1e6)} MB` : count >= 1e3 ? `${short(count / 1e3)} kB` : `${short(count)} B`;

const section = (title, ...content) => html("section", {}, html("h2", {}, title), ...content);
const columns = (...sections) => html("div", { class: "columns" }, ...sections);
const tiles = (figures) =>
  html("div", { class: "tiles" }, ...Object.entries(figures).map(([name, value]) =>
    html("div", { class: "tile" }, html("small", {}, name), html("b", {}, value))));
const table = (rows) =>
  html("table", {}, ...rows.map((row, place) =>
    html("tr", {}, ...row.map((cell) => html(place ? "td" : "th", {}, cell)))));
const legend = (colours) =>
  html("div", { class: "legend" }, ...Object.entries(colours).map(([name, colour]) =>
    html("span", {}, html("i", { style: `background:${colour}` }), name)));

function ticks(low, high) {
  const rough = (high - low) / 5, power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough * 0.999);
  const first = Math.ceil(low / step - 1e-9);
  return Array.from({ length: Math.floor(high / step + 1e-9) - first + 1 }, (_, i) => (first + i) * step);
}

// `lines` maps a name to its [x, y] points; `band` holds [x, low, high].
function chart(lines, { xLabel = "", format = short, least = 0, most, mark, band = [] } = {}) {
  const width = 520, height = 220, left = 56, bottom = 36, edge = 14;
  const points = [...Object.values(lines).flat(), ...band.flatMap(([x, a, b]) => [[x, a], [x, b]])];
  if (!points.length) return html("p", {}, "Nothing to show.");
  const xs = points.map((point) => point[0]), ys = points.map((point) => point[1]);
  const x0 = Math.min(...xs), x1 = Math.max(...xs) > x0 ? Math.max(...xs) : x0 + 1;
  const y0 = least ?? Math.min(...ys), top = most ?? Math.max(...ys), y1 = top > y0 ? top : y0 + 1;
  const x = (value) => left + ((value - x0) / (x1 - x0)) * (width - left - edge);
  const y = (value) => height - bottom - ((value - y0) / (y1 - y0)) * (height - bottom - edge);
  const path = (line) => line.map(([a, b]) => `${x(a).toFixed(1)},${y(b).toFixed(1)}`).join(" ");
  const colours = Object.fromEntries(Object.keys(lines).map((name, i) => [name, PALETTE[i % PALETTE.length]]));
  const plot = svg("svg", { viewBox: `0 0 ${width} ${height}`, role: "img" });
  for (const value of ticks(y0, y1)) {
    plot.append(
      svg("line", { x1: left, x2: width - edge, y1: y(value), y2: y(value), stroke: "var(--line)" }),
      svg("text", { x: left - 6, y: y(value) + 4, "text-anchor": "end" }, format(value)));
  }
  for (const value of ticks(x0, x1)) {
    plot.append(svg("text", { x: x(value), y: height - 20, "text-anchor": "middle" }, Number(value.toFixed(2))));
  }
  const outline = [...band.map(([a, b]) => [a, b]), ...band.map(([a, , c]) => [a, c]).reverse()];
  plot.append(
    svg("text", { x: (left + width) / 2, y: height - 3, "text-anchor": "middle" }, xLabel),
    svg("polygon", { points: path(outline), fill: PALETTE[0], opacity: 0.12 }));
  for (const [name, line] of Object.entries(lines).reverse()) {
    plot.append(svg("polyline", { points: path(line), fill: "none", stroke: colours[name], "stroke-width": 1.7 }));
  }
  if (mark !== undefined) {
    const dashes = { stroke: "var(--ink)", "stroke-dasharray": "4 3" };
    plot.append(svg("line", { x1: x(mark), x2: x(mark), y1: edge, y2: height - bottom, ...dashes }));
  }
  return html("div", {}, plot, Object.keys(lines).length > 1 ? legend(colours) : "");
}

// A run over time. Each bin holds sums over a run of frames, and `first` is the first one's index.
function routeStrip(bins) {
  const strip = svg("svg", {
    viewBox: `0 0 ${bins.length || 1} 1`, preserveAspectRatio: "none", height: 36, "shape-rendering": "crispEdges",
  });
  bins.forEach((bin, x) => {
    let y = 0;
    for (const [route, colour] of Object.entries(ROUTES).filter(([name]) => bin[name])) {
      strip.append(svg("rect", { x, y, width: 1, height: bin[route] / bin.frames, fill: colour }));
      y += bin[route] / bin.frames;
    }
  });
  return section("Route of each frame, in order", strip, legend(ROUTES));
}

function timeCharts(bins, first = 0) {
  let index = first;
  const answered = bins.map((bin) => ({ ...bin, at: (index += bin.frames) - bin.frames })).filter((bin) => bin.answered);
  const sum = (some, name) => some.reduce((total, bin) => total + (bin[name] ?? 0), 0);
  const mean = (name, reach = 1) => answered.map((bin, i) => {
    const recent = answered.slice(Math.max(0, i + 1 - reach), i + 1);
    return [bin.at, sum(recent, name) / sum(recent, "answered")];
  });
  const xLabel = "frame", scores = ["blur", "exposure", "occlusion", "distance"];
  return columns(
    section("Share offloaded, against the budget",
      chart({ "offloaded (running mean)": mean("offloaded", 50), budget: mean("budget") }, { xLabel, most: 1, format: percent })),
    section("Latency, ms", chart({ latency: mean("latency_ms") }, { xLabel })),
    section("Uplink for a frame", chart({ uplink: mean("uplink_bytes") }, { xLabel, format: bytes })),
    section("Image condition, from 0 (fine) to 1 (bad)",
      chart(Object.fromEntries(scores.map((name) => [name, mean(name)])), { xLabel, most: 1 })));
}
