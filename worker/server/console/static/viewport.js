// A window onto something larger: panning, zooming, and a map of the whole.

import { h, iconButton } from "./dom.js";

const MARGIN = 36;
const READABLE = 0.62;
const MOST_SCALE = 2;
// A pointer that has moved this far is dragging, and no longer clicking.
const DRAG_PIXELS = 4;

const clamp = (value, least, most) => Math.min(most, Math.max(least, value));

export class Viewport {
  x = 0;
  y = 0;
  scale = 1;
  #isPlaced = false;

  /** `home` is the box to open on, if the whole is too large to read. `marks` are drawn on the map. */
  constructor(world, width, height, home, marks) {
    Object.assign(this, { world, width, height, home });
    this.window = h("rect.window");
    this.map = h(
      "svg.map",
      { viewBox: `0 0 ${width} ${height}`, preserveAspectRatio: "none", "aria-hidden": "true" },
      marks,
      this.window,
    );
    this.map.style.width = `${clamp((170 * width) / height, 84, 200)}px`;
    this.map.style.height = `${clamp((170 * height) / width, 56, 220)}px`;
    this.surface = h("div.surface", {}, world);
    const zoom = h(
      "div.zoom.float",
      {},
      iconButton("plus", "Zoom in (+)", () => this.zoom(1.3)),
      iconButton("minus", "Zoom out (-)", () => this.zoom(1 / 1.3)),
      iconButton("fit", "Show it all (0)", () => this.fit()),
    );
    this.element = h("div.viewport", {}, this.surface, this.map, zoom);
    this.#listen();
    new ResizeObserver(() => (this.#isPlaced ? this.#move(this.x, this.y) : this.#open())).observe(
      this.surface,
    );
  }

  get #room() {
    return [this.surface.clientWidth, this.surface.clientHeight];
  }

  get #fittingScale() {
    const [width, height] = this.#room;
    return Math.min(1.1, (width - 2 * MARGIN) / this.width, (height - 3 * MARGIN) / this.height);
  }

  fit() {
    this.#centre(this.width / 2, this.height / 2, this.#fittingScale);
  }

  zoom(factor, [x, y] = this.#room.map((length) => length / 2), glides = true) {
    const scale = clamp(this.scale * factor, Math.min(0.2, this.#fittingScale), MOST_SCALE);
    const ratio = scale / this.scale;
    this.#move(x - (x - this.x) * ratio, y - (y - this.y) * ratio, scale, glides);
  }

  /** Moves only if the box is out of sight, or too small to read. */
  reveal(box) {
    if (!this.#isPlaced) return void (this.home = box);
    const [x, y, width, height] = box.map((length) => length * this.scale);
    const [roomX, roomY] = this.#room;
    const isInSight =
      Math.abs(this.x + x - roomX / 2) <= (roomX - width) / 2 &&
      Math.abs(this.y + y - roomY / 2) <= (roomY - height) / 2 - MARGIN;
    if (this.scale < 0.4) this.#centre(box[0], box[1], 0.8);
    else if (!isInSight) this.#centre(box[0], box[1], this.scale);
  }

  #open() {
    const [roomX, roomY] = this.#room;
    if (!roomX) return;
    this.#isPlaced = true;
    const scale = this.#fittingScale >= READABLE ? this.#fittingScale : 0.75;
    // As near to home as leaves no empty space beside the drawing.
    const near = (at, length, room) => {
      const half = (room / 2 - MARGIN) / scale;
      return length <= 2 * half ? length / 2 : clamp(at, half, length - half);
    };
    this.#centre(
      near(this.home[0], this.width, roomX),
      near(this.home[1], this.height, roomY - MARGIN),
      scale,
      false,
    );
  }

  #centre(x, y, scale, glides = true) {
    const [roomX, roomY] = this.#room;
    this.#move(roomX / 2 - x * scale, roomY / 2 - y * scale, scale, glides);
  }

  #move(x, y, scale = this.scale, glides = false) {
    const [roomX, roomY] = this.#room;
    const [width, height] = [this.width * scale, this.height * scale];
    this.x = x = clamp(x, 2 * MARGIN - width, roomX - 2 * MARGIN);
    this.y = y = clamp(y, 2 * MARGIN - height, roomY - 2 * MARGIN);
    this.scale = scale;
    this.world.classList.toggle("glides", glides);
    this.world.classList.toggle("far", scale < 0.5);
    this.world.style.transform = `translate(${Math.round(x)}px, ${Math.round(y)}px) scale(${scale})`;
    this.map.classList.toggle("needless", x >= 0 && y >= 0 && x + width <= roomX && y + height <= roomY);
    for (const [name, value] of Object.entries({ x: -x, y: -y, width: roomX, height: roomY })) {
      this.window.setAttribute(name, value / scale);
    }
  }

  #listen() {
    const { surface, map } = this;
    let grip;
    surface.onpointerdown = (event) => (grip = { x: event.clientX - this.x, y: event.clientY - this.y });
    surface.onpointerup = () => (grip = null);
    surface.onpointermove = (event) => {
      if (!grip || event.buttons !== 1 || !event.isPrimary) return;
      const [x, y] = [event.clientX - grip.x, event.clientY - grip.y];
      if (Math.hypot(x - this.x, y - this.y) > DRAG_PIXELS) surface.setPointerCapture(event.pointerId);
      if (surface.hasPointerCapture(event.pointerId)) this.#move(x, y);
    };
    surface.addEventListener(
      "wheel",
      (event) => {
        event.preventDefault();
        const { left, top } = surface.getBoundingClientRect();
        // A pinch on a trackpad arrives as the wheel with Ctrl.
        if (!(event.ctrlKey || event.metaKey)) this.#move(this.x - event.deltaX, this.y - event.deltaY);
        else
          this.zoom(
            Math.exp(-clamp(event.deltaY, -25, 25) / 100),
            [event.clientX - left, event.clientY - top],
            false,
          );
      },
      { passive: false },
    );
    map.onpointerdown = map.onpointermove = (event) => {
      if (event.buttons !== 1) return;
      map.setPointerCapture(event.pointerId);
      const { left, top, width, height } = map.getBoundingClientRect();
      const [across, down] = [(event.clientX - left) / width, (event.clientY - top) / height];
      this.#centre(across * this.width, down * this.height, this.scale, false);
    };
    surface.addEventListener("keydown", (event) => {
      if (event.ctrlKey || event.metaKey) return;
      if (event.key === "0") this.fit();
      else if ("+=-".includes(event.key)) this.zoom(event.key === "-" ? 1 / 1.3 : 1.3);
    });
  }
}
