// The browser's speaker and microphone, in 16-bit PCM.

const RATE = 24_000;
// Room for the next piece of a clip to arrive before the first has played.
const LEAD_SECONDS = 0.05;
const TONE_SECONDS = 0.12;
const ROW_HZ = [697, 770, 852, 941];
const COLUMN_HZ = [1209, 1336, 1477];

export class Handset {
  isMuted = false;
  // At the device's own rate, since not every browser can join a microphone to any other.
  #context = new AudioContext({ latencyHint: "interactive" });
  #playing = new Map(); // Each piece of sound, and what is to happen once it has played.
  #playsUntil = 0;
  #microphone;

  async listen(onFrame) {
    if (!isSecureContext) throw new Error("Browsers offer one only on HTTPS or localhost.");
    const audio = { channelCount: 1, echoCancellation: true, noiseSuppression: true };
    this.#microphone = await navigator.mediaDevices.getUserMedia({ audio });
    if (this.#context.state === "closed") return this.close();
    await this.#context.audioWorklet.addModule(new URL("microphone.js", import.meta.url));
    const framer = new AudioWorkletNode(this.#context, "framer", {
      numberOfOutputs: 0,
      processorOptions: { rate: RATE },
    });
    framer.port.onmessage = ({ data: frame }) => {
      if (this.isMuted) frame.fill(0);
      onFrame(frame, Math.max(0, ...frame) / 32768);
    };
    this.#context.createMediaStreamSource(this.#microphone).connect(framer);
  }

  play(bytes) {
    if (this.#context.state === "closed") return;
    const samples = Float32Array.from(new Int16Array(bytes), (sample) => sample / 32768);
    const buffer = new AudioBuffer({ length: samples.length, sampleRate: RATE });
    buffer.copyToChannel(samples, 0);
    const source = new AudioBufferSourceNode(this.#context, { buffer });
    source.connect(this.#context.destination);
    source.onended = () => {
      this.#playing.get(source)?.forEach((then) => then());
      this.#playing.delete(source);
    };
    const now = this.#context.currentTime;
    if (this.#playsUntil < now) this.#playsUntil = Math.ceil((now + LEAD_SECONDS) * 100) / 100;
    source.start(this.#playsUntil);
    this.#playsUntil += buffer.duration;
    this.#playing.set(source, []);
  }

  whenPlayed(then) {
    const waiting = [...this.#playing.values()].at(-1);
    if (waiting) waiting.push(then);
    else then();
  }

  clear() {
    for (const source of this.#playing.keys()) source.stop();
    this.#playing.clear();
    this.#playsUntil = 0;
  }

  /** Only for the ear. The key itself goes as a message. */
  beep(key) {
    const place = "123456789*0#".indexOf(key);
    const volume = new GainNode(this.#context, { gain: 0.04 });
    volume.connect(this.#context.destination);
    for (const frequency of [ROW_HZ[Math.floor(place / 3)], COLUMN_HZ[place % 3]]) {
      const tone = new OscillatorNode(this.#context, { frequency });
      tone.connect(volume);
      tone.start();
      tone.stop(this.#context.currentTime + TONE_SECONDS);
    }
  }

  close() {
    this.#microphone?.getTracks().forEach((track) => track.stop());
    if (this.#context.state !== "closed") this.#context.close();
  }
}
