// A laid-out graph on the page, with whatever a view lays over it: findings, traffic, or one call's path.

import { count, h, icon, isFinish, meter, percent, refill } from "./dom.js";
import { Viewport } from "./viewport.js";

export const NODE_KINDS = {
  static: "Static",
  llm: "LLM",
  router: "Router",
  start: "Start",
  global: "Global edges",
};
const EDGE_KINDS = {
  keypad: "Key",
  intent: "Intent",
  expression: "Rule",
  event: "Event",
  unconditional: "Always",
};
const DIRECTIONS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

const placed = ([x, y, width, height]) => ({
  left: `${x - width / 2}px`,
  top: `${y - height / 2}px`,
  width: `${width}px`,
  height: `${height}px`,
});

const droppedOff = (endings = {}) =>
  Object.entries(endings).reduce((sum, [reason, calls]) => sum + (isFinish(reason) ? 0 : calls), 0);

export const edgeSample = (kind) =>
  h(
    `svg.sample.edge.${kind}`,
    { viewBox: "0 0 24 8", role: "img", "aria-label": EDGE_KINDS[kind] },
    h("path.line", { d: "M1 4H23" }),
  );

export class Diagram {
  constructor({ width, height, nodes, edges }, { onSelect = () => {}, onPlay } = {}) {
    Object.assign(this, { nodes, edges, onSelect, onPlay });
    this.named = new Map(nodes.filter((node) => node.id !== null).map((node) => [node.id, node]));
    this.global = nodes.find((node) => node.kind === "global");
    for (const node of nodes) Object.assign(node, { leaving: [], arriving: [], findings: [] });
    for (const edge of edges) {
      (edge.from = nodes[edge.source]).leaving.push(edge);
      (edge.to = nodes[edge.target]).arriving.push(edge);
      this.#drawEdge(edge);
    }
    nodes.forEach((node) => this.#drawNode(node));
    this.world = h(
      "div.world",
      {
        role: "group",
        "aria-label": "Graph. Arrow keys move between nodes.",
        style: placed([width / 2, height / 2, width, height]),
      },
      h(
        "svg",
        { width, height, "aria-hidden": "true" },
        edges.map((edge) => edge.parts[0]),
      ),
      h(
        "div",
        { "aria-hidden": "true" },
        edges.map((edge) => edge.parts.slice(1)),
      ),
      nodes.map((node) => node.element),
    );
    (this.tabStop = nodes[0].button).tabIndex = 0;
    this.viewport = new Viewport(
      this.world,
      width,
      height,
      nodes[0].box,
      nodes.map((node) => node.mark),
    );
    this.tools = h("div.tools", {}, nodes.length > 12 && this.#finder());
    this.element = h("div.diagram", {}, this.tools, this.viewport.element, this.#legend());
  }

  select(node) {
    this.#mark("selected", node ? [node.element, node.mark] : []);
    this.#mark("near", node ? [...node.leaving, ...node.arriving].flatMap((edge) => edge.parts) : []);
    this.world.classList.toggle("has-selection", Boolean(node));
    if (node) this.viewport.reveal(node.box);
    this.onSelect(node);
  }

  /** A global edge's finding goes on the box that such edges leave from. Returns those of the whole graph. */
  showFindings(findings) {
    const nodeOf = (finding) =>
      this.named.get(finding.node_id) ?? (finding.edge_index !== null && this.global);
    for (const finding of findings.filter(nodeOf)) nodeOf(finding).findings.push(finding);
    for (const node of this.nodes.filter((node) => node.findings.length)) {
      const title = node.findings.map((finding) => finding.message).join("\n");
      node.badges.prepend(
        h(
          "span.badge.warns",
          { title, role: "img", "aria-label": count(node.findings.length, "warning") },
          icon("warning"),
          String(node.findings.length),
        ),
      );
      node.mark.classList.add("warns");
    }
    return findings.filter((finding) => !nodeOf(finding));
  }

  showLive(live) {
    const callers = new Map(Object.entries(live));
    for (const [id, node] of this.named) {
      const now = callers.get(id) ?? 0;
      if (now === (node.callers ?? 0)) continue;
      node.callers = now;
      node.liveBadge.textContent = now ? `${now.toLocaleString()} live` : "";
      node.mark.classList.toggle("live", now > 0);
    }
  }

  showFunnel(funnel) {
    const [reached, ended] = [funnel.reached, funnel.ended].map((byNode) => new Map(Object.entries(byNode)));
    for (const [id, node] of this.named) {
      const [calls, endings] = [reached.get(id) ?? 0, ended.get(id) ?? {}];
      const dropped = droppedOff(endings);
      Object.assign(node, { calls, endings, dropped });
      const loss =
        dropped && h("span.dropped", {}, meter(dropped / calls), `${percent(dropped / calls)} drop off`);
      refill(node.foot, funnel.calls ? [h("span", {}, count(calls, "call")), loss] : kindOf(node));
    }
  }

  /** Fades whatever the call has not touched. With no path, shows the whole graph again. */
  showPath(path, decisions = []) {
    const steps = new Map();
    path.forEach((id, step) => (steps.get(id) ?? steps.set(id, []).get(id)).push(step + 1));
    const taken = decisions.map((decision) => this.#edgeOf(decision)).filter(Boolean);
    const edges = path.length ? [...new Set([this.edges[0], ...taken])] : [];
    const nodes = edges.flatMap((edge) => [edge.from, edge.to]);
    this.#mark("taken", [
      ...edges.flatMap((edge) => edge.parts),
      ...nodes.flatMap((node) => [node.element, node.mark]),
    ]);
    this.world.classList.toggle("has-path", path.length > 0);
    for (const [id, node] of this.named) {
      const visits = steps.get(id) ?? [];
      node.stepBadge.textContent = visits.slice(0, 3).join(", ") + (visits.length > 3 ? "…" : "");
    }
  }

  showCurrent(id) {
    const node = this.named.get(id);
    if (node === this.current) return;
    this.current = node;
    this.#mark("current", node ? [node.element] : []);
    this.#mark("next", node?.leaving.flatMap((edge) => edge.parts) ?? []);
    if (node) this.viewport.reveal(node.box);
  }

  #edgeOf({ node_id, global_edge, edge_index }) {
    return (global_edge ? this.global : this.named.get(node_id))?.leaving.find(
      (edge) => edge.index === edge_index,
    );
  }

  #marked = {};

  #mark(name, elements) {
    this.#marked[name]?.forEach((element) => element.classList.remove(name));
    (this.#marked[name] = elements).forEach((element) => element.classList.add(name));
  }

  #drawNode(node) {
    const says = saysOf(node);
    node.liveBadge = h("span.badge.live");
    node.stepBadge = h("span.badge.step");
    node.badges = h("span.badges", {}, node.liveBadge, node.stepBadge);
    node.foot = node.id !== null && h("span.foot", {}, kindOf(node));
    node.button = h(
      "button.face",
      {
        tabindex: -1,
        title: `${node.title}: ${NODE_KINDS[node.kind]}`,
        onclick: () => this.select(node),
        onkeydown: (event) => this.#press(event, node),
        onfocus: () => {
          this.tabStop.tabIndex = -1;
          (this.tabStop = node.button).tabIndex = 0;
          if (node.button.matches(":focus-visible")) this.viewport.reveal(node.box);
        },
      },
      h(
        "span.head",
        {},
        icon(node.kind),
        h("span.title", {}, breakable(node.title)),
        node.ends && h("span.tag", {}, "end"),
      ),
      (says || node.traits[0]) &&
        h(says ? "span.says" : "span.says.trait", {}, (says || node.traits[0]).slice(0, 200)),
      node.foot,
      node.badges,
    );
    const isPlayable = this.onPlay && node.kind !== "llm" && Object.keys(node.messages).length > 0;
    node.play =
      isPlayable &&
      h(
        "button.play",
        { tabindex: -1, "aria-label": `Play ${node.title}`, onclick: () => this.onPlay(node, node.play) },
        icon("play"),
      );
    node.element = h(
      `div.node.${node.kind}`,
      { style: placed(node.box), "data-node": node.id },
      node.button,
      node.play,
    );
    node.element.classList.toggle("ends", node.ends);
    const [x, y, width, height] = node.box;
    node.mark = h(`rect.mark.${node.kind}`, { x: x - width / 2, y: y - height / 2, width, height });
  }

  #drawEdge(edge) {
    const [start, ...rest] = edge.curve.length
      ? edge.curve
      : [edge.from.box, edge.to.box, edge.to.box, edge.to.box].map((box) => box.slice(0, 2));
    const [x, y] = rest.at(-1);
    const [fromX, fromY] = [start, ...rest].findLast(([a, b]) => Math.hypot(x - a, y - b) > 6) ?? start;
    const transform = `translate(${x} ${y}) rotate(${(Math.atan2(y - fromY, x - fromX) * 180) / Math.PI})`;
    const line = h("path.line", { d: `M${start}C${rest.join(" ")}` });
    edge.parts = [
      h(`g.edge.${edge.kind}`, {}, line, h("path.tip", { d: "M0 0L-8-4V4z", transform })),
      edge.box &&
        h(
          `div.label.edge.${edge.kind}`,
          { style: placed(edge.box), title: edge.condition },
          h("span", {}, edge.label),
        ),
      edge.jump &&
        h(
          "div.jump.edge",
          { style: placed(edge.jump), title: `Go to ${edge.to.title}`, onclick: () => this.select(edge.to) },
          icon("arrow"),
          h("span", {}, edge.to.title),
        ),
    ].filter(Boolean);
  }

  #press(event, node) {
    if (event.key === "Escape") this.select(null);
    if (event.key === "p" && node.play) node.play.click();
    if (!DIRECTIONS[event.key] || event.altKey) return;
    event.preventDefault();
    const [dx, dy] = DIRECTIONS[event.key];
    const distance = (other) => {
      const [x, y] = [other.box[0] - node.box[0], other.box[1] - node.box[1]];
      const ahead = x * dx + y * dy;
      return ahead > 40 ? ahead + 2 * Math.abs(x * dy - y * dx) : Infinity;
    };
    this.nodes
      .reduce((best, other) => (distance(other) < distance(best) ? other : best), node)
      .button.focus();
  }

  #finder() {
    const find = (event) => {
      event.preventDefault();
      const text = input.value.trim().toLowerCase();
      const has = (node) =>
        [node.title, node.prompt, ...Object.values(node.messages)].join("\n").toLowerCase().includes(text);
      const node = this.named.get(input.value) ?? this.nodes.find(has);
      input.ariaInvalid = node ? null : "true";
      if (!node) return;
      this.select(node);
      node.button.focus();
    };
    const input = h("input", {
      type: "search",
      list: "node-names",
      placeholder: "Find a node",
      "aria-label": "Find a node",
    });
    const names = h(
      "datalist",
      { id: "node-names" },
      [...this.named.keys()].map((value) => h("option", { value })),
    );
    return h("form", { role: "search", onsubmit: find }, input, names);
  }

  #legend() {
    const among = (items, kinds) => kinds.filter((kind) => items.some((item) => item.kind === kind));
    return h(
      "div.legend.float",
      { "aria-hidden": "true" },
      among(this.nodes, ["static", "llm", "router"]).map((kind) =>
        h(`span.${kind}`, {}, icon(kind), NODE_KINDS[kind]),
      ),
      among(this.edges.slice(1), Object.keys(EDGE_KINDS)).map((kind) =>
        h("span", {}, edgeSample(kind), EDGE_KINDS[kind]),
      ),
    );
  }
}

const breakable = (name) => name.split(/(?<=_)/).map((part) => [part, h("wbr")]);
const saysOf = (node) => node.prompt || Object.values(node.messages)[0];
const kindOf = (node) =>
  h("span", {}, [NODE_KINDS[node.kind], node.traits[saysOf(node) ? 0 : 1]].filter(Boolean).join(" · "));
