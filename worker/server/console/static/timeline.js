// What happened on a call, a line for each beat. Stored calls, the phone and the chat all show this.

import { clock, h, icon, latency, meter } from "./dom.js";

const WHO = { agent: "Agent", caller: "Caller", keypad: "Keys", event: "Event", tool: "Tool", hint: "Hint" };
// A wait this long fills its bar.
const SLOW_MS = 1500;

export const decisionsOf = (beats) =>
  beats.filter((beat) => beat.decision?.to_node_id).map((beat) => beat.decision);

export class Timeline {
  beats = [];
  #shown = [];
  #current = -1;

  /** With `onSeek`, a line can be chosen. A chat's clock is virtual, so it has no latencies worth showing. */
  constructor({ onSeek, isTimed = true } = {}) {
    Object.assign(this, { onSeek, isTimed });
    this.list = h("ol");
    this.element = h(
      "div.timeline",
      { tabindex: 0, role: onSeek ? "group" : "log", "aria-label": "Timeline" },
      this.list,
    );
    if (!onSeek) return;
    this.element.classList.add("seeks");
    this.element.onkeydown = (event) => {
      const step = { ArrowUp: -1, ArrowDown: 1 }[event.key];
      if (!step || !this.beats[this.#current + step]) return;
      event.preventDefault();
      this.#choose(this.#current + step);
    };
  }

  /** Lines that are as they were stay on the page. It keeps to the end, unless the reader has scrolled back. */
  show(beats, follows = true) {
    const { scrollHeight, scrollTop, clientHeight } = this.element;
    const texts = beats.map((beat) => JSON.stringify(beat));
    let kept = 0;
    while (kept < texts.length && texts[kept] === this.#shown[kept]) kept++;
    for (let extra = this.#shown.length - kept; extra > 0; extra--) this.list.lastChild.remove();
    beats.slice(kept).forEach((beat, index) => this.list.append(this.#line(beat, kept + index)));
    [this.beats, this.#shown] = [beats, texts];
    if (follows && scrollHeight - scrollTop - clientHeight < 80)
      this.element.scrollTop = this.element.scrollHeight;
  }

  showMoment(seconds) {
    const index = this.beats.findLastIndex((beat) => beat.at <= seconds + 0.001);
    // Several lines can share a moment, and the reader may have chosen any of them.
    if (this.beats[index]?.at !== this.beats[this.#current]?.at) this.#point(index);
  }

  #choose(index) {
    this.#point(index);
    this.onSeek(this.beats[index].at);
  }

  #point(index) {
    this.list.children[this.#current]?.removeAttribute("aria-current");
    const line = this.list.children[(this.#current = index)];
    line?.setAttribute("aria-current", "true");
    line?.scrollIntoView({ block: "nearest" });
  }

  #line(beat, index) {
    const line = h(
      `li.beat.is-${beat.role}`,
      {},
      h("time", {}, this.isTimed && clock(beat.at, 1)),
      h("div.what", {}, this.#content(beat)),
    );
    if (this.onSeek) line.onclick = () => this.#choose(index);
    return line;
  }

  #content({ role, text, interrupted, stage, latency_ms, decision, passed_over }) {
    if (stage) return h("div.spread", {}, h("span.grow", {}, text), meter(latency_ms / SLOW_MS));
    if (role === "input") return text;
    if (!decision) {
      return h(
        "p.bubble",
        {},
        h("span.who", {}, WHO[role] ?? role),
        h("span", { dir: "auto" }, text),
        interrupted && h("span.tag", {}, "cut short"),
      );
    }
    const { node_id, to_node_id, kind, reason } = decision;
    return [
      h(
        "div.spread",
        {},
        h(
          `span.move.grow.${kind}`,
          {},
          h("strong", {}, node_id),
          to_node_id ? [icon("arrow"), h("strong", {}, to_node_id)] : h("span.tag", {}, kind),
        ),
        this.isTimed && h("span.figure", { title: "From the cause to the decision" }, latency(latency_ms)),
      ),
      passed_over
        ? h(
            "details",
            {},
            h("summary", {}, reason),
            h(
              "ul",
              {},
              passed_over.map((why) => h("li", {}, why)),
            ),
          )
        : h("p.reason", {}, reason),
    ];
  }
}
