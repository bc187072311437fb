const OURS = { "X-Edge-Offload": "1" }; // another site's page can't send this header
const POLL_MS = 250;
const refusal = html("p", { class: "warning", role: "alert" }), warnings = html("p", { class: "warning" });
const overlay = html("img", { alt: "The overlay appears with the first frame." });
const figures = html("div"), plots = html("div"), inputs = new Map();
let changes = 0;

function showValue(name, value, evenIfEdited) {
  for (const input of inputs.get(name) ?? []) {
    if (evenIfEdited || !input.dataset.edited) input[input.type === "checkbox" ? "checked" : "value"] = value;
    if (evenIfEdited) delete input.dataset.edited;
  }
}

async function set(name, value) {
  changes += 1;
  try {
    const reply = await fetch("set", { method: "POST", headers: OURS, body: JSON.stringify({ name, value }) });
    const answer = await reply.json();
    refusal.textContent = answer.error ?? "";
    if (name in answer.values) showValue(name, answer.values[name], true);
  } catch {
    refusal.textContent = `${name} was not set: the dashboard's server does not answer.`;
  }
  changes += 1;
}

function control({ name, description, choices, slider }) {
  const parts = choices.length ? [html("select", {}, ...choices.map((choice) => html("option", {}, choice)))]
    : slider ? [html("input", { type: "range", ...slider }), html("input", { type: "number", step: "any" })]
    : [html("input", { type: name === "adapt" ? "checkbox" : "text" })];
  parts.at(-1).name = name;
  inputs.set(name, parts);
  for (const part of parts) {
    part.addEventListener("input", () => {
      for (const each of parts) each.dataset.edited = "yes";
      if (part.type === "range") parts[1].value = part.value;
    });
    part.addEventListener("change", () => set(name, part.type === "checkbox" ? part.checked : part.value));
  }
  return html("label", { title: description }, name, ...parts);
}

async function poll() {
  try {
    const before = changes, state = await (await fetch("state", { headers: OURS })).json();
    const { facts } = state, number = (name) => Number(facts[name] ?? 0);
    if (before === changes) for (const [name, value] of Object.entries(state.values)) showValue(name, value);
    if (state.overlay) overlay.src = state.overlay;
    warnings.replaceChildren(...state.warnings.flatMap((text) => [text, html("br")]));
    figures.replaceChildren(tiles({
      "frames a second": short(number("frames_per_second")),
      offloaded: percent(number("offloaded_share")),
      link: facts.link ?? "-",
      "round trip": `${short(number("round_trip_ms"))} ms`,
      uplink: `${short(number("uplink_kbps"))} kbit/s`,
      "fallbacks, drops": `${number("fallbacks")}, ${number("dropped")}`,
    }));
    plots.replaceChildren(routeStrip(state.bins), timeCharts(state.bins, state.first));
  } catch {
    warnings.textContent = "The dashboard's server does not answer.";
  }
  setTimeout(poll, POLL_MS);
}

main.append(
  html("h1", {}, "Live tuning"),
  html("p", {}, `The robot in the namespace ${data.namespace}. For a limit, 0 is none.`),
  warnings,
  figures,
  columns(section("Overlay", overlay), section("Parameters", ...data.controls.map(control), refusal)),
  plots,
);
poll();
