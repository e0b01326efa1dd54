// A call in text. The worker keeps nothing: each answer has the sealed state that goes with the next line.

import { agentPath, json } from "./api.js";
import { h } from "./dom.js";

export class Chat {
  #beats = [];
  #last = {};
  #queue = Promise.resolve();
  #isOver = false;

  constructor(agent, signal, view) {
    Object.assign(this, { agent, signal, view });
    this.input = h("input.grow", {
      maxlength: 2000,
      autocomplete: "off",
      "aria-label": "What the caller says",
    });
    const onsubmit = (event) => {
      event.preventDefault();
      this.#submit();
    };
    this.element = [
      h("form.spread", { onsubmit }, this.input, h("button.primary", {}, "Send")),
      h("button", { onclick: () => this.#send("/silence") }, "Stay silent"),
    ];
  }

  start(variables) {
    this.view.onStatus("Chatting");
    return this.#inTurn(() => this.#ask({ variables }));
  }

  /** Where keys make up a number, they gather in the box until it is whole. */
  press(key) {
    return this.#inTurn(() => {
      const { entry } = this.#last;
      if (!entry) return this.#say(`/key ${key}`);
      const keys = (this.input.value += key);
      if (key !== entry.terminator && keys.length !== entry.max_digits) return this.input.focus();
      this.input.value = "";
      return this.#say(`/key ${keys}`);
    });
  }

  sendEvent(name, properties) {
    return this.#send(`/event ${name} ${JSON.stringify(properties)}`);
  }

  async hangUp() {
    try {
      await this.#send("/hangup");
    } finally {
      this.#end();
    }
  }

  async #submit() {
    const text = this.input.value.trim();
    this.input.value = "";
    const { hears_words, entry } = this.#last;
    // Digits alone could also be spoken.
    const isKeys = /^[\d*#]+$/.test(text) && (!hears_words || entry || /[*#]/.test(text));
    try {
      if (text) await this.#send(isKeys ? `/key ${text}` : text);
    } catch (error) {
      this.input.value ||= text;
      throw error;
    }
  }

  #send(line) {
    return this.#inTurn(() => this.#say(line));
  }

  #say(line) {
    return this.#last.state && this.#ask({ state: this.#last.state, line });
  }

  /** Each line needs the state that the one before it left. */
  #inTurn(work) {
    const done = this.#queue.then(() => this.#isOver || work());
    this.#queue = done.catch(() => {});
    return done;
  }

  async #ask(body) {
    const news = (this.#last = await json(agentPath(this.agent, "/chat"), { body, signal: this.signal }));
    this.#beats = [...this.#beats, ...news.timeline, ...news.hints.map((text) => ({ role: "hint", text }))];
    this.input.type = news.entry?.secret ? "password" : "text";
    this.input.placeholder = news.entry?.max_digits
      ? "Enter the digits"
      : news.hears_words
        ? "Say something"
        : "Press or type a key";
    if (news.end_reason) this.#end();
    this.view.onNews({ ...news, timeline: this.#beats });
  }

  #end() {
    this.#isOver = true;
    this.view.onEnd();
  }
}
