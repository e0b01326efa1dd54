// A call from end to end: the nodes that it was on, its sound if that was recorded, and a moment in it.

import { blob, callPath } from "./api.js";
import { clock, fill, h, icon } from "./dom.js";

// A longer call's audio is fetched only once it is wanted.
const EAGER_SECONDS = 600;
const WAV_HEADER_BYTES = 44;
const RATE = 8000;
const BARS = 160;

export class Player {
  #loading;

  constructor(runId, onMoment, signal) {
    Object.assign(this, { runId, onMoment, signal });
    const showState = () => {
      fill(this.button, icon(this.audio.paused ? "play" : "pause")).ariaLabel = this.audio.paused
        ? "Play"
        : "Pause";
    };
    this.audio = h("audio", {
      onplay: showState,
      onpause: showState,
      ontimeupdate: () => this.audio.paused || this.#show(this.audio.currentTime),
    });
    this.button = h("button.play.large", { onclick: () => this.#toggle() });
    this.slider = h("input", {
      type: "range",
      min: 0,
      step: "any",
      value: 0,
      "aria-label": "Moment in the call",
      oninput: () => this.seek(this.slider.valueAsNumber),
    });
    this.wave = h("svg.wave", {
      viewBox: `0 -1 ${BARS} 2`,
      preserveAspectRatio: "none",
      "aria-hidden": "true",
    });
    this.band = h("div.band");
    this.time = h("span.figure");
    this.element = h(
      "div.player",
      {},
      this.button,
      h("div.track", {}, this.wave, this.band, this.slider),
      this.time,
      this.audio,
    );
    showState();
    signal.addEventListener("abort", () => {
      this.audio.pause();
      URL.revokeObjectURL(this.audio.src);
    });
  }

  show(call, kindOf) {
    this.seconds = this.slider.max = call.timings.duration_seconds;
    const visits = call.visits.filter(([, entered, left]) => left - entered > this.seconds / 2000);
    fill(
      this.band,
      visits.map(([node, entered, left]) => {
        const style = {
          left: `${(100 * entered) / this.seconds}%`,
          width: `${(100 * (left - entered)) / this.seconds}%`,
        };
        return h(`span.${kindOf(node)}`, { style }, left - entered > this.seconds / 12 && node);
      }),
    );
    const canPlay = call.has_audio && call.end_reason;
    this.button.hidden = !canPlay;
    this.element.classList.toggle("sounds", Boolean(canPlay));
    if (canPlay && this.seconds < EAGER_SECONDS) this.#load();
    this.#showTime();
  }

  seek(seconds) {
    this.audio.currentTime = seconds;
    this.#show(seconds);
  }

  #show(seconds) {
    this.slider.value = seconds;
    this.#showTime();
    this.onMoment(seconds);
  }

  #showTime() {
    this.slider.ariaValueText =
      this.time.textContent = `${clock(this.slider.valueAsNumber)} / ${clock(this.seconds)}`;
  }

  async #toggle() {
    if (!this.audio.paused) return this.audio.pause();
    await this.#load();
    await this.audio.play();
  }

  #load() {
    return (this.#loading ??= this.#fetch().catch((error) => {
      this.#loading = null;
      throw error;
    }));
  }

  async #fetch() {
    const wav = await blob(callPath(this.runId, "/audio"), { signal: this.signal });
    this.audio.src = URL.createObjectURL(wav);
    this.audio.currentTime = this.slider.valueAsNumber;
    const samples = new Int16Array(await wav.arrayBuffer(), WAV_HEADER_BYTES);
    const width = Math.ceil((this.seconds * RATE) / BARS);
    // The caller is on the left channel and is drawn downward; the agent, upward.
    fill(
      this.wave,
      [
        ["caller", 0, 1],
        ["agent", 1, -1],
      ].map(([side, channel, direction]) => {
        const bars = Array.from({ length: BARS }, (_, bar) => {
          let peak = 0;
          for (let at = bar * width; at < (bar + 1) * width; at += 3)
            peak = Math.max(peak, samples[2 * at + channel] ?? 0);
          return `M${bar + 0.5} 0v${direction * Math.max(0.02, (peak / 32768) ** 0.7)}`;
        });
        return h(`path.is-${side}`, { d: bars.join("") });
      }),
    );
  }
}
