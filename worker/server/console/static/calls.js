// The Calls view: live and finished calls, newest first. The filters are in the address, so it can be shared.

import { json, poll } from "./api.js";
import { clock, count, ending, fill, h, link, moment, refill, words } from "./dom.js";

const PAGE = 50;
const ENDINGS =
  `live completed transferred caller_hung_up silence invalid_input max_duration voicemail busy no_answer
  dial_failed transfer_failed tool_failed recogniser_failed graph_loop stream_error worker_stopped worker_lost
  internal_error`.split(/\s+/);
const COLUMNS = ["Call", "Status", "Agent", "Began", "Length", "Number", "Ended on"];

export async function callsView(root, { parameters, signal }) {
  const field = (label, control) => h("label", {}, label, control);
  const input = (name, attributes) =>
    h("input", { name, value: parameters[name], maxlength: 256, ...attributes });
  const endings = ENDINGS.map((value) =>
    h("option", { value, selected: value === parameters.end_reason }, words(value)),
  );
  const filters = h(
    "form.filters",
    { role: "search", oninput: soon, onsubmit: (event) => event.preventDefault() },
    input("agent", { type: "hidden" }),
    field("Status", h("select", { name: "end_reason" }, h("option", { value: "" }, "Any"), endings)),
    field("Passed through", input("node", { placeholder: "Node" })),
    field("Number", input("number", { type: "tel", placeholder: "With country code" })),
    field("Call", input("run_id", { placeholder: "run_id" })),
    field("From", input("since", { type: "datetime-local" })),
    field("Until", input("until", { type: "datetime-local" })),
  );
  const rows = h("tbody");
  const summary = h("span.soft.grow");
  const newer = h("button", { onclick: () => turn(pages.slice(0, -1)) }, "Newer");
  const older = h("button", { onclick: () => turn([...pages, next]) }, "Older");
  let pages = []; // For each page after the first, the time that its calls began before.
  let next;
  let latest = 0;
  let timer;

  function soon() {
    clearTimeout(timer);
    timer = setTimeout(() => signal.aborted || turn([]), 200);
  }

  function turn(to) {
    pages = to;
    history.replaceState(null, "", link("calls", Object.fromEntries(new FormData(filters))));
    return refresh();
  }

  async function refresh() {
    const query = Object.fromEntries([...new FormData(filters)].map(([name, value]) => [name, value.trim()]));
    const isFiltered = Object.entries(query).some(([name, value]) => value && name !== "agent");
    for (const name of ["since", "until"]) query[name] &&= new Date(query[name]).toISOString();
    query.until = pages.at(-1) ?? query.until;
    const asked = ++latest;
    const found = await json("v1/calls", { query: { ...query, limit: PAGE + 1 }, signal });
    if (asked !== latest) return;
    const calls = found.slice(0, PAGE);
    // Times are rounded down to the millisecond, and a call had better show twice than not at all.
    next = found[PAGE] && new Date(Date.parse(found[PAGE].started_at) + 1).toISOString();
    const none = isFiltered
      ? "No call matches these filters."
      : [
          "No calls yet. ",
          h("a", { href: link("try", { agent: query.agent }) }, "Make one from your browser."),
        ];
    refill(
      rows,
      calls.length ? calls.map(row) : h("tr", {}, h("td.empty", { colspan: COLUMNS.length }, none)),
    );
    older.disabled = !next;
    newer.disabled = !pages.length;
    summary.textContent =
      older.disabled && newer.disabled ? count(calls.length, "call") : `Page ${pages.length + 1}`;
  }

  await refresh();
  const table = h(
    "table",
    { "aria-label": "Calls" },
    h(
      "thead",
      {},
      h(
        "tr",
        {},
        COLUMNS.map((name) => h("th", { scope: "col" }, name)),
      ),
    ),
    rows,
  );
  fill(root, filters, h("div.card.scrolls", {}, table), h("div.spread", {}, summary, newer, older));
  poll(signal, 2000, refresh);
}

function row(call) {
  const seconds = call.seconds ?? Math.max(0, (Date.now() - new Date(call.started_at)) / 1000);
  const cells = [
    h("a.id", { href: link("call", { agent: call.agent, id: call.run_id }) }, call.run_id),
    ending(call.end_reason),
    call.agent,
    moment(call.started_at),
    clock(seconds),
    call.number ?? "–",
    call.last_node ?? "–",
  ];
  return h(
    "tr",
    {},
    cells.map((cell) => h("td", {}, cell)),
  );
}
