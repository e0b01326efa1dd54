// A real call from the browser. To the worker it is one more carrier's stream, in Asterisk's protocol.

import { agentPath, callPath, json, poll, request } from "./api.js";
import { clock, h, toast } from "./dom.js";
import { Handset } from "./handset.js";

// The store has a call's last words a moment after it ends. One that was refused never gets there.
const LOOKS_AFTER_THE_END = 20;

export class Phone {
  #isOver = false;

  constructor(agent, signal, view) {
    Object.assign(this, { agent, signal, view });
    this.handset = new Handset();
    const mute = h(
      "button",
      {
        "aria-pressed": "false",
        onclick: () => (mute.ariaPressed = String((this.handset.isMuted = !this.handset.isMuted))),
      },
      "Mute",
    );
    this.level = h("meter.grow", { "aria-label": "Microphone level" });
    this.element = h("div.spread", {}, this.level, mute);
    signal.addEventListener("abort", () => this.hangUp());
  }

  async start(variables) {
    this.view.onStatus("Asking for the microphone…");
    try {
      await this.handset.listen((frame, level) => {
        this.level.value = Math.sqrt(level);
        if (this.socket?.readyState === WebSocket.OPEN) this.socket.send(frame);
      });
    } catch (error) {
      this.element.replaceChildren(
        h("p.soft.small", {}, `No microphone, so this call is keypad only. ${error.message}`),
      );
    }
    if (this.#isOver) return;
    this.view.onStatus("Connecting…");
    const { run_id, ticket, stream } = await json(agentPath(this.agent, "/ticket"), {
      body: {},
      signal: this.signal,
    });
    if (this.#isOver) return;
    this.runId = run_id;
    const socket = (this.socket = new WebSocket(
      new URL(`.${stream}`, location.href).href.replace("http", "ws"),
    ));
    socket.binaryType = "arraybuffer";
    socket.onopen = () => {
      this.#send({
        event: "MEDIA_START",
        format: "slin24",
        channel_id: run_id,
        channel_variables: { ...variables, ticket },
      });
      this.#follow();
    };
    socket.onmessage = ({ data }) =>
      typeof data === "string" ? this.#obey(JSON.parse(data)) : this.handset.play(data);
    socket.onclose = ({ code, reason }) => {
      if (code !== 1000 && !this.#isOver)
        toast(`The call was dropped: ${reason || "the connection failed"}.`);
      this.hangUp();
    };
  }

  press(key) {
    this.#send({ event: "DTMF_END", digit: key });
    this.handset.beep(key);
  }

  sendEvent(event, properties) {
    return request(`v1/call/${this.runId}/events`, { body: { event, properties }, signal: this.signal });
  }

  hangUp() {
    if (this.#isOver) return;
    this.#isOver = true;
    clearInterval(this.timer);
    this.socket?.close(1000);
    this.handset.close();
    this.view.onEnd();
  }

  #obey({ command, correlation_id }) {
    if (command === "MARK_MEDIA")
      this.handset.whenPlayed(() => this.#send({ event: "MEDIA_MARK_PROCESSED", correlation_id }));
    else if (command === "FLUSH_MEDIA") this.handset.clear();
    else if (command === "HANGUP") this.hangUp();
  }

  #send(message) {
    if (this.socket?.readyState === WebSocket.OPEN) this.socket.send(JSON.stringify(message));
  }

  #follow() {
    const began = Date.now();
    this.view.onStatus(
      h("span.pill.live", {}, "On a call"),
      (this.elapsed = h("span.figure", { "aria-hidden": "true" }, "0:00")),
    );
    this.timer = setInterval(() => (this.elapsed.textContent = clock((Date.now() - began) / 1000)), 500);
    let looks = 0;
    poll(
      this.signal,
      500,
      async () => {
        if (this.#isOver && ++looks > LOOKS_AFTER_THE_END) return false;
        const call = await json(callPath(this.runId, "/timeline"), { signal: this.signal });
        this.view.onNews(call);
        return !call.end_reason;
      },
      (error) => error.status === 404 || reportError(error),
    );
  }
}
