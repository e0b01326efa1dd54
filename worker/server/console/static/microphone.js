// An audio worklet that cuts the microphone into 20 ms frames, at the rate that the stream wants.

class Framer extends AudioWorkletProcessor {
  #filled = 0;
  #sum = 0;
  #count = 0;
  #due = 0;

  constructor({ processorOptions: { rate } }) {
    super();
    this.step = rate / sampleRate;
    this.frame = new Int16Array(rate / 50);
  }

  process([[samples = []]]) {
    for (const sample of samples) {
      // An average is filter enough, since the worker resamples properly on the way down to 8 kHz.
      this.#sum += sample;
      this.#count++;
      if ((this.#due += this.step) < 1) continue;
      const value = Math.max(-1, Math.min(1, this.#sum / this.#count)) * 32767;
      this.#sum = this.#count = 0;
      for (; this.#due >= 1; this.#due--) this.#add(value);
    }
    return true;
  }

  #add(value) {
    this.frame[this.#filled++] = value;
    if (this.#filled < this.frame.length) return;
    this.port.postMessage(this.frame);
    this.#filled = 0;
  }
}

registerProcessor("framer", Framer);
