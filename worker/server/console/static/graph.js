// The Graph view: an agent's diagram with its traffic, beside an overview or the chosen node.

import { agentPath, blob, json, poll } from "./api.js";
import { Diagram, NODE_KINDS, edgeSample } from "./diagram.js";
import {
  count,
  fill,
  h,
  icon,
  iconButton,
  link,
  meter,
  pairs,
  percent,
  refill,
  section,
  tile,
  warning,
  words,
} from "./dom.js";

const PERIODS = [
  ["1", "Last hour"],
  ["24", "Last 24 hours"],
  ["168", "Last 7 days"],
  ["", "All time"],
];
const MAX_LISTED = 100;

let hours = "24";

export async function graphView(root, { agent, parameters, worker, signal, reload }) {
  const [about, drawing] = await Promise.all(
    ["", "/graph"].map((part) => json(agentPath(agent, part), { signal })),
  );
  const play = clipPlayer(agent, signal);
  const diagram = new Diagram(drawing, { onSelect: inspect, onPlay: play });
  const general = diagram.showFindings(about.warnings);
  const panel = h("aside.panel", { "aria-label": "Details" });
  const traffic = h("div.stack");
  let selected;
  let finished = 0;

  function inspect(node) {
    selected = node;
    const hadFocus = panel.contains(document.activeElement);
    fill(panel, node ? details(node, diagram, traffic, play) : overview(about, general, diagram, traffic));
    if (hadFocus) panel.querySelector("h2").focus();
    history.replaceState(null, "", link("graph", { agent, node: node?.id }));
    showTraffic();
  }

  function showTraffic() {
    refill(traffic, selected ? nodeTraffic(agent, selected) : agentTraffic(diagram, finished));
  }

  function showLive() {
    const now = worker.agents.find(({ name }) => name === agent);
    diagram.showLive(now?.live ?? {});
    showTraffic();
    return now;
  }

  async function showFunnel() {
    const asked = hours;
    const funnel = await json(agentPath(agent, "/funnel"), { query: { hours }, signal });
    if (asked !== hours) return;
    finished = funnel.calls;
    diagram.showFunnel(funnel);
    showTraffic();
  }

  const choosePeriod = ({ target }) => {
    hours = target.value;
    showFunnel();
  };
  const periods = PERIODS.map(([value, label]) => h("option", { value, selected: value === hours }, label));
  diagram.tools.append(h("select", { "aria-label": "Period for drop-off", onchange: choosePeriod }, periods));
  fill(root, diagram.element, panel);
  diagram.select(diagram.named.get(parameters.node));
  showLive();
  worker.addEventListener("change", () => showLive()?.graph_version === about.graph_version || reload(), {
    signal,
  });
  poll(signal, 5000, showFunnel);
}

/** Plays one clip at a time. Pressing the button of the one that is playing stops it. */
function clipPlayer(agent, signal) {
  const audio = new Audio();
  let playing;

  function stop() {
    audio.pause();
    URL.revokeObjectURL(audio.src);
    if (playing) fill(playing, icon("play")).ariaPressed = null;
    playing = null;
  }

  audio.onended = stop;
  signal.addEventListener("abort", stop);
  return async (node, button, language) => {
    const wasPlaying = playing === button;
    stop();
    if (wasPlaying) return;
    fill((playing = button), icon("pause")).ariaPressed = "true";
    try {
      const clip = await blob(agentPath(agent, "/clip"), { query: { node: node.id, language }, signal });
      if (playing !== button) return;
      audio.src = URL.createObjectURL(clip);
      await audio.play();
    } catch (error) {
      if (playing === button) stop();
      throw error;
    }
  };
}

const rowTo = (diagram, node, ...children) =>
  h("button.row", { onclick: () => diagram.select(node) }, children);

function overview(about, general, diagram, traffic) {
  const warned = diagram.nodes.filter((node) => node.findings.length).slice(0, MAX_LISTED);
  const size = `${count(diagram.named.size, "node")} · ${count(diagram.edges.length - 1, "edge")}`;
  return [
    h(
      "header",
      {},
      h("h2", { tabindex: -1 }, about.name),
      h("p.soft", {}, `${size} · version ${about.graph_version.slice(0, 8)}`),
    ),
    traffic,
    section(
      "Validation",
      !about.warnings.length && h("p.soft", {}, "No findings."),
      general.slice(0, MAX_LISTED).map((finding) => warning(finding.message)),
      warned.map((node) =>
        rowTo(
          diagram,
          node,
          h(
            "span.grow",
            {},
            h("strong", {}, node.title),
            node.findings.map((finding) => warning(finding.message)),
          ),
        ),
      ),
    ),
    h("a.button.primary", { href: link("try", { agent: about.name }) }, icon("start"), "Try this agent"),
    h(
      "p.soft.small.last",
      {},
      "Choose a node to see its edges and its callers. Drag or scroll to move, and pinch or Ctrl-scroll to zoom.",
    ),
  ];
}

function agentTraffic(diagram, finished) {
  const nodes = [...diagram.named.values()];
  const total = (name) => nodes.reduce((sum, node) => sum + (node[name] ?? 0), 0);
  const worst = nodes
    .filter((node) => node.dropped)
    .sort((a, b) => b.dropped - a.dropped)
    .slice(0, 6);
  return [
    h(
      "div.tiles",
      {},
      tile("live now", total("callers").toLocaleString()),
      tile("finished", finished.toLocaleString()),
      tile("dropped off", finished ? percent(total("dropped") / finished) : "–"),
    ),
    worst.length > 0 &&
      section(
        "Where callers drop off",
        worst.map((node) =>
          rowTo(
            diagram,
            node,
            h("span.grow.clip", {}, node.title),
            h("span.dropped", {}, meter(node.dropped / worst[0].dropped)),
            h("span.figure", {}, node.dropped.toLocaleString()),
          ),
        ),
      ),
  ];
}

function nodeTraffic(agent, { id, callers = 0, calls = 0, dropped = 0, endings = {} }) {
  return (
    id !== null && [
      h(
        "div.tiles",
        {},
        tile("here now", callers.toLocaleString()),
        tile("reached it", calls.toLocaleString()),
        tile("dropped off", calls ? percent(dropped / calls) : "–"),
      ),
      Object.keys(endings).length > 0 &&
        section(
          "Ended here",
          pairs(Object.entries(endings).map(([reason, calls]) => [words(reason), count(calls, "call")])),
        ),
      calls > 0 && h("a", { href: link("calls", { agent, node: id }) }, "See the calls that came here"),
    ]
  );
}

function details(node, diagram, traffic, play) {
  const message = ([language, text]) => {
    const button = h(
      "button.play",
      { "aria-label": `Play the message ${language}`.trim(), onclick: () => play(node, button, language) },
      icon("play"),
    );
    return h(
      "div.message",
      {},
      button,
      h("p.grow", { dir: "auto" }, text),
      language && h("span.tag", {}, language),
    );
  };
  const edgeRows = (edges, end) =>
    edges
      .slice(0, MAX_LISTED)
      .map((edge) =>
        rowTo(
          diagram,
          edge[end],
          edgeSample(edge.kind),
          h("span.grow", {}, edge.condition || "always"),
          h("strong.clip", {}, edge[end].title),
        ),
      );
  const close = () => {
    node.button.focus();
    diagram.select(null);
  };
  const messages = Object.entries(node.messages).map(message);
  return [
    h(
      "header",
      {},
      h(
        "div.spread",
        {},
        h("h2", { tabindex: -1 }, node.title),
        iconButton("close", "Back to the overview", close),
      ),
      h(
        `p.kind.${node.kind}`,
        {},
        icon(node.kind),
        NODE_KINDS[node.kind] + (node.ends ? ", and ends the call" : ""),
      ),
    ),
    node.findings.map(({ message, edge_index }) =>
      warning(edge_index === null ? message : `Edge ${edge_index}: ${message}`),
    ),
    node.prompt &&
      section(node.kind === "llm" ? "Prompt" : "Description", h("p.prose", { dir: "auto" }, node.prompt)),
    messages.length > 0 && section(node.kind === "llm" ? "Says if no model answers" : "Says", messages),
    node.traits.length > 0 &&
      h(
        "ul.traits",
        {},
        node.traits.map((trait) => h("li", {}, trait)),
      ),
    traffic,
    node.leaving.length > 0 && section("Leads to", edgeRows(node.leaving, "to")),
    node.arriving.length > 0 && section("Reached from", edgeRows(node.arriving, "from")),
  ];
}
