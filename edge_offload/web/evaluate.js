const { metrics, tables } = data;
const { routing, conditions } = metrics;

function budgetExplorer() {
  const { points } = routing.policies.adaptive;
  const line = (some, name) => some.map((point) => [point.budget, point[name]]);
  const curves = Object.entries(routing.policies).map(([name, curve]) => [name, line(curve.points, "score")]);
  const start = points.findIndex((point) => point.budget === routing.enough_budget);
  const slider = html("input", { type: "range", min: 0, max: points.length - 1, value: start, id: "budget" });
  const chosen = html("output"), shown = html("div");
  function show() {
    const point = points[slider.value], options = { xLabel: "budget", mark: point.budget };
    const band = points.map((each) => [each.budget, ...each.interval]);
    chosen.textContent = point.budget;
    shown.replaceChildren(
      tiles({
        [metrics.metric]: point.score.toFixed(1),
        "of the server's gain": point.gain === null ? "-" : percent(point.gain),
        "uplink for a frame": bytes(point.bytes_per_frame),
        "latency without the link": `${short(point.latency_ms)} ms`,
        "local passes skipped": percent(point.skipped),
      }),
      columns(
        section(`${metrics.metric}, with adaptive's 95% interval`,
          chart(Object.fromEntries(curves), { ...options, least: null, band })),
        section("Milliseconds for a frame, under adaptive",
          chart({ latency: line(points, "latency_ms"), "compute on the robot": line(points, "compute_ms") }, options))));
  }
  slider.addEventListener("input", show);
  show();
  const advice = `More offloading stops paying at a budget of ${routing.enough_budget}: ` +
    "it already has 95% of the best gain in the sweep.";
  return [section("What the budget buys", html("p", {}, advice), html("label", {}, "budget", slider, chosen)), shown];
}

function reliability() {
  const lines = Object.entries(conditions.calibration).map(([name, { confidence, accuracy }]) =>
    [name, confidence.map((score, i) => [score, accuracy[i]])]);
  const plot = chart({ ...Object.fromEntries(lines), ideal: [[0, 0], [1, 1]] }, { xLabel: "score", format: percent });
  return columns(section("How often a score is right", plot), html("div"));
}

main.append(
  html("h1", {}, "Evaluation"),
  html("p", {}, `${metrics.frames} frames of ${metrics.data}: ${metrics.models.local} on the robot, ` +
    `${metrics.models.server} on the server. Figures are ${metrics.metric}, in points.`),
  ...(routing ? budgetExplorer() : []),
  ...tables.map(([title, rows]) => section(title, table(rows))),
  conditions ? reliability() : "",
);
