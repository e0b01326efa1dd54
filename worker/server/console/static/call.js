// One call: its path on the graph that it ran on, and its timeline, in step with its audio.

import { blob, callPath, json, poll } from "./api.js";
import { Diagram } from "./diagram.js";
import { clock, ending, fill, h, icon, latency, link, moment, pairs, refill, tile, warning } from "./dom.js";
import { Player } from "./player.js";
import { Timeline, decisionsOf } from "./timeline.js";

// In a larger graph, a call's nodes can lie screens apart, so a finished call opens on those alone.
const FEW_NODES = 24;

export async function callView(root, { parameters: { id = "" }, signal }) {
  const read = (part) => json(callPath(id, part), { signal });
  let [call, whole] = await Promise.all([read("/timeline"), read("/graph")]);
  const isTrimmed = call.end_reason && call.node_path.length > 0 && whole.nodes.length > FEW_NODES;
  const trimmed = isTrimmed && (await read("/graph?path_only=true"));
  let follows = !call.end_reason;

  const player = new Player(id, showMoment, signal);
  const timeline = new Timeline({ onSeek: (seconds) => player.seek(seconds) });
  let diagram = draw(trimmed || whole);
  const heading = h("div.stack.tight");
  const values = h("div.stack.tight");
  const save = h("button", { onclick: () => saveScenario(id, signal) }, icon("save"), "Save as scenario");

  function draw(drawing) {
    const drawn = new Diagram(drawing, { onSelect: goTo });
    const onclick = () => {
      drawn.element.replaceWith((diagram = draw(drawing === whole ? trimmed : whole)).element);
      diagram.tools.lastChild.focus();
      show();
    };
    if (trimmed)
      drawn.tools.append(
        h("button", { onclick }, drawing === whole ? "Show only the path" : "Show the whole graph"),
      );
    return drawn;
  }

  function showMoment(seconds) {
    follows = false;
    timeline.showMoment(seconds);
    diagram.showCurrent(call.visits.findLast(([, entered]) => entered <= seconds + 0.001)?.[0]);
  }

  /** To the call's next visit to that node, or else its first. */
  function goTo(node) {
    const visits = call.visits.filter(([name]) => name === node?.id);
    const visit = visits.find(([, entered]) => entered > player.slider.valueAsNumber + 0.001) ?? visits[0];
    if (visit) player.seek(visit[1]);
  }

  function show() {
    refill(heading, summary(call));
    refill(values, valuesOf(call));
    diagram.showPath(call.node_path, decisionsOf(call.timeline));
    if (follows) diagram.showCurrent(call.node_path.at(-1));
    timeline.show(call.timeline, follows);
    player.show(call, (node) => diagram.named.get(node)?.kind ?? "static");
  }

  const back = h("a.grow", { href: link("calls", { agent: call.agent }) }, "← Calls");
  const header = h(
    "header.stack.tight",
    {},
    h("div.spread", {}, back, save),
    heading,
    h("details", {}, h("summary", {}, "Variables"), values),
  );
  fill(
    root,
    h("div.stage", {}, diagram.element, player.element),
    h("aside.panel.wide.split", { "aria-label": "Call" }, header, timeline.element),
  );
  show();
  if (call.end_reason) return;
  poll(signal, 1000, async () => {
    call = await read("/timeline");
    show();
    return !call.end_reason;
  });
}

function summary(call) {
  const { started_at, duration_seconds, first_audio_ms } = call.timings;
  const about = [
    moment(started_at),
    call.number && `from ${call.number}`,
    call.transferred_to && `transferred to ${call.transferred_to}`,
  ];
  const stages = Object.entries(call.waits_ms).map(([stage, waits]) => {
    const sorted = waits.toSorted((a, b) => a - b);
    const slowest = waits.length > 1 ? `, at most ${latency(sorted.at(-1))}` : "";
    return tile(stage + slowest, latency(sorted[(sorted.length - 1) >> 1]));
  });
  return [
    h("div.spread", {}, h("h2.id.clip", { title: call.run_id }, call.run_id), ending(call.end_reason)),
    h("p.soft", {}, about.filter(Boolean).join(" · ")),
    h(
      "div.tiles.small",
      {},
      tile("length", clock(duration_seconds)),
      first_audio_ms !== null && tile("first audio", latency(first_audio_ms)),
      stages,
    ),
    h(
      "div.findings",
      {},
      [call.problem && `Part of this call is missing: ${call.problem}.`, ...call.warnings]
        .filter(Boolean)
        .map(warning),
    ),
  ];
}

function valuesOf(call) {
  return [
    ["Collected", call.node_extracted_data],
    ["Given", call.variables],
  ].map(([title, values]) => [
    h("h3", {}, title),
    Object.keys(values).length ? pairs(Object.entries(values)) : h("p.soft", {}, "None."),
  ]);
}

async function saveScenario(id, signal) {
  const href = URL.createObjectURL(await blob(callPath(id, "/scenario"), { signal }));
  h("a", { href, download: `${id.replace(/[^\w-]/g, "_").slice(0, 80)}.test.yaml` }).click();
  signal.addEventListener("abort", () => URL.revokeObjectURL(href));
}
