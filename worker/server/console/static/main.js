// Signing in, the bar at the top, and which view the address asks for.

import { json, poll, token } from "./api.js";
import { callView } from "./call.js";
import { callsView } from "./calls.js";
import { fill, h, icon, link, refill, toast } from "./dom.js";
import { graphView } from "./graph.js";
import { tryView } from "./try.js";

const VIEWS = { graph: graphView, calls: callsView, call: callView, try: tryView };
const $ = (id) => document.getElementById(id);

// Views read it, and listen to it for "change".
const worker = Object.assign(new EventTarget(), { agents: null });
let signedIn = new AbortController();
let viewing = new AbortController();
let chosen = "";

function start() {
  const given = location.hash.match(/^#token=(.*)/);
  if (given) {
    history.replaceState(null, "", location.pathname + location.search);
    token.set(decodeURIComponent(given[1].replace(/%(?![0-9a-f]{2})/gi, "%25")));
  }
  if (!token.get()) signOut();
  else if (given || !worker.agents) signIn();
  else show();
}

function signIn() {
  if (/[^ -~]/.test(token.get())) return signOut("A token has only plain ASCII characters.");
  signedIn.abort();
  const { signal } = (signedIn = new AbortController());
  worker.agents = null;
  poll(
    signal,
    2000,
    async () => {
      const isFirst = !worker.agents;
      worker.agents = await json("v1/agents", { signal });
      $("sign-in").hidden = true;
      $("bar").hidden = false;
      if (isFirst) show();
      showBar();
      worker.dispatchEvent(new Event("change"));
    },
    (error) => {
      Object.assign($("live"), { className: "pill bad", textContent: "Reconnecting…" });
      if (!worker.agents) toast(error.message);
    },
  );
}

function signOut(why = "") {
  signedIn.abort();
  viewing.abort();
  token.forget();
  worker.agents = null;
  fill($("view"));
  $("bar").hidden = true;
  $("sign-in").hidden = false;
  $("refusal").textContent = why;
  $("token").value = "";
  $("token").focus();
}

function address() {
  const [, name, query] = location.hash.match(/^#\/(\w+)\??(.*)/) ?? [];
  return {
    name: Object.hasOwn(VIEWS, name) ? name : "graph",
    parameters: Object.fromEntries(new URLSearchParams(query)),
  };
}

async function show() {
  viewing.abort();
  const { signal } = (viewing = new AbortController());
  const { name, parameters } = address();
  chosen = parameters.agent || chosen || worker.agents[0]?.name;
  showBar();
  const root = h(`div.view.${name}-view`, {}, h("p.empty", { role: "status" }, "Loading…"));
  fill($("view"), root);
  try {
    await VIEWS[name](root, { agent: chosen, parameters, worker, signal, reload: show });
  } catch (error) {
    fill(
      root,
      h(
        "div.empty",
        { role: "alert" },
        h("p", {}, error.message),
        h("button", { onclick: show }, "Try again"),
      ),
    );
  }
}

function showBar() {
  const { name, parameters } = address();
  const names = new Set([...worker.agents.map((agent) => agent.name), chosen].filter(Boolean));
  const options = [...names].map((value) => h("option", { value }, value));
  refill($("agent"), name === "calls" && h("option", { value: "" }, "All agents"), options);
  const shown = name === "calls" ? (parameters.agent ?? "") : chosen;
  if ($("agent").value !== shown) $("agent").value = shown;
  for (const tab of document.querySelectorAll("[data-view]")) {
    tab.href = link(tab.dataset.view, { agent: chosen });
    tab.ariaCurrent = tab.dataset.view.startsWith(name) ? "page" : null;
    if (tab.ariaCurrent) document.title = `${tab.textContent} · ${chosen} · Dialgraph`;
  }
  const live = worker.agents.flatMap((agent) => Object.values(agent.live)).reduce((a, b) => a + b, 0);
  Object.assign($("live"), {
    className: `pill ${live ? "live" : "plain"}`,
    textContent: `${live.toLocaleString()} live`,
    href: link("calls", { end_reason: "live" }),
  });
}

function switchTheme() {
  const now = document.documentElement.dataset.theme;
  const isDark = now ? now === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.setItem("theme", (document.documentElement.dataset.theme = isDark ? "light" : "dark"));
}

function tell(error) {
  if (error.name !== "AbortError" && error.status !== 401) toast(error.message);
}

document.documentElement.dataset.theme = localStorage.getItem("theme") ?? "";
fill($("theme"), icon("theme")).onclick = switchTheme;
$("sign-out").onclick = () => signOut();
$("agent").onchange = ({ target }) => {
  const { name, parameters } = address();
  const kept = name === "calls" ? parameters : {};
  location.hash = link(name === "call" ? "calls" : name, { ...kept, node: "", agent: target.value });
};
$("sign-in").onsubmit = (event) => {
  event.preventDefault();
  token.set($("token").value.trim());
  signIn();
};
addEventListener("unauthorized", () => signOut("The worker does not accept that token."));
addEventListener("error", (event) => event.error && tell(event.error));
addEventListener("unhandledrejection", (event) => tell(event.reason));
addEventListener("hashchange", start);
start();
