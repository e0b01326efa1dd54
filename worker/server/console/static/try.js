// The Try it view: a call by voice or in text, followed on the graph.

import { agentPath, json } from "./api.js";
import { Chat } from "./chat.js";
import { Diagram } from "./diagram.js";
import { asText, ending, fill, h, icon, iconButton, link, pairs, refill, warning } from "./dom.js";
import { Phone } from "./phone.js";
import { Timeline, decisionsOf } from "./timeline.js";

const KEYS = [..."123456789*0#"];
// What was typed for each agent, so that it outlasts a look at another view.
const remembered = new Map();

export async function tryView(root, { agent, worker, signal }) {
  const read = (part) => json(agentPath(agent, part), { signal });
  let [about, drawing] = await Promise.all([read(""), read("/graph")]);
  let diagram = new Diagram(drawing);
  let talk; // A `Phone` or a `Chat`, while one is going on.

  const variables = variablesForm(about);
  const conversation = h(
    "div.conversation",
    {},
    h(
      "p.empty",
      {},
      "Call the agent with your microphone, or chat with it in text. Tools run for real in both.",
    ),
  );
  const outcome = h("div.stack.tight.outcome");
  const status = h("span.grow.status", { role: "status" });
  const extras = h("div.stack.tight");
  const starters = h(
    "div.spread",
    {},
    h("button.primary.grow", { onclick: () => begin(Phone) }, icon("start"), "Call"),
    h("button.grow", { onclick: () => begin(Chat) }, "Chat"),
  );
  const hangUp = h("button.danger", { onclick: () => talk.hangUp() }, "Hang up");
  const going = h("div.spread", { hidden: true }, status, hangUp);
  const events = drawing.edges.filter((edge) => edge.kind === "event").map((edge) => edge.condition);
  const controls = h(
    "div.controls",
    { hidden: true },
    h(
      "div.keypad",
      { role: "group", "aria-label": "Keypad" },
      KEYS.map((key) => h("button", { onclick: () => talk.press(key) }, key)),
    ),
    h(
      "div.stack.tight.grow",
      {},
      extras,
      eventForm(events, (name, properties) => talk.sendEvent(name, properties)),
    ),
  );

  function showGoing(isGoing) {
    const hadFocus = panel.contains(document.activeElement);
    going.hidden = controls.hidden = !isGoing;
    starters.hidden = variables.element.hidden = isGoing;
    if (isGoing) (extras.querySelector("input") ?? controls.querySelector("button")).focus();
    else if (hadFocus) starters.children[talk instanceof Chat ? 1 : 0].focus();
  }

  async function begin(Kind) {
    const timeline = new Timeline({ isTimed: Kind === Phone });
    const mine = (talk = new Kind(agent, signal, {
      onStatus: (...children) => fill(status, children),
      onEnd() {
        if (talk !== mine) return;
        showGoing(false);
        talk = null;
      },
      onNews(call) {
        if (!conversation.contains(timeline.element)) return;
        diagram.showPath(call.node_path, decisionsOf(call.timeline));
        diagram.showCurrent(call.node_path.at(-1));
        refill(outcome, outcomeOf(call, Kind === Phone));
        timeline.show(call.timeline);
      },
    }));
    fill(conversation, timeline.element);
    fill(outcome);
    fill(extras, mine.element);
    showGoing(true);
    try {
      await Promise.all([mine.start(variables.read()), redraw()]);
    } catch (error) {
      mine.hangUp();
      throw error;
    }
  }

  async function redraw() {
    if (worker.agents.find(({ name }) => name === agent)?.graph_version === about.graph_version) return;
    [about, drawing] = await Promise.all([read(""), read("/graph")]);
    diagram.element.replaceWith((diagram = new Diagram(drawing)).element);
  }

  const onkeydown = (event) => {
    const isTyping = event.target.matches("input") || event.ctrlKey || event.metaKey || event.repeat;
    if (KEYS.includes(event.key) && !isTyping && talk) {
      event.preventDefault();
      talk.press(event.key);
    }
  };
  const header = h("header.stack.tight", {}, starters, going, variables.element);
  const panel = h(
    "aside.panel.wide.split",
    { "aria-label": "Try it", tabindex: -1, onkeydown },
    header,
    conversation,
    outcome,
    controls,
  );
  fill(root, diagram.element, panel);
}

function outcomeOf(call, isStored) {
  const collected = Object.entries(call.node_extracted_data);
  const open =
    isStored && h("a", { href: link("call", { agent: call.agent, id: call.run_id }) }, "Open this call");
  return [
    call.warnings.length > 0 && h("div.findings", {}, call.warnings.map(warning)),
    collected.length > 0 && pairs(collected),
    call.end_reason && h("div.spread", {}, h("span.grow", {}, "Ended: ", ending(call.end_reason)), open),
  ];
}

/** A value stays text, as a carrier would send it, unless it is a JSON object or list. A blank one is left out. */
function variablesForm(about) {
  const row = (name = "", value = "") => {
    const fallback = about.variables[name];
    const placeholder = !Object.hasOwn(about.variables, name)
      ? "Value"
      : fallback === null
        ? "Needed"
        : asText(fallback);
    const element = h(
      "div.spread",
      {},
      h("input.id", { value: name, placeholder: "Name", "aria-label": "Variable's name" }),
      h("input", { value, placeholder, "aria-label": `Value of ${name || "the variable"}` }),
      iconButton("close", `Remove ${name || "the variable"}`, () => element.remove()),
    );
    return element;
  };
  const given = remembered.get(about.name) ?? Object.keys(about.variables).map((name) => [name]);
  const rows = h(
    "div.variables",
    {},
    given.map((entry) => row(...entry)),
  );
  const add = h(
    "button.quiet",
    { onclick: () => rows.appendChild(row()).firstChild.focus() },
    icon("plus"),
    "Add a variable",
  );
  return {
    element: h("details", { open: given.length > 0 }, h("summary", {}, "Variables"), rows, add),
    read() {
      const entries = [...rows.children].map(({ children: [name, value] }) => [
        name.value.trim(),
        value.value,
      ]);
      remembered.set(about.name, entries);
      return Object.fromEntries(
        entries
          .filter(([name, value]) => name && value)
          .map(([name, value]) => [name, structured(value) ?? value]),
      );
    },
  };
}

function structured(text) {
  try {
    return /^\s*[[{]/.test(text) ? JSON.parse(text) : undefined;
  } catch {
    return undefined;
  }
}

function eventForm(known, send) {
  const name = h("input", {
    list: "event-names",
    required: true,
    pattern: "\\S+",
    placeholder: "Event",
    "aria-label": "Event",
  });
  const properties = h("input.id", {
    placeholder: '{"amount": 20}',
    "aria-label": "Event's properties, as JSON",
  });
  const onsubmit = (event) => {
    event.preventDefault();
    const parsed = structured(properties.value.trim() || "{}");
    if (!parsed || Array.isArray(parsed))
      throw new Error('An event\'s properties are a JSON object, such as {"amount": 20}.');
    send(name.value, parsed);
  };
  const names = h(
    "datalist",
    { id: "event-names" },
    [...new Set(known)].map((value) => h("option", { value })),
  );
  return h("form.event-form", { onsubmit }, name, h("button", {}, "Send event"), properties, names);
}
