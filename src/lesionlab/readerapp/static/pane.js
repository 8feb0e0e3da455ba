// One sequence on one canvas. Positions are in mm (or pixels) from the lesion, which links the panes.

import { element, persist, Refusal } from "./common.js";

const KEPT_BYTES = 64e6;
const SLICES_AHEAD = 3;
const MARKER_GAP = 8;
const MARKER_COLOUR = "#ffd24a";

const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

export class Pane {
  /** `load(number)` gives the response that holds a slice. `onSlide(pane, number)` hears the slider. */
  constructor(name, view, load, onSlide) {
    Object.assign(this, { view, load, slices: new Map(), marker: true, shown: null });
    [this.count, this.rows, this.columns] = view.shape;
    [this.sliceStep, this.rowStep, this.columnStep] = view.spacing;
    this.isColour = view.media_type.startsWith("image/");
    this.picture = element("canvas", { width: this.columns, height: this.rows });
    this.canvas = element("canvas", { role: "img", ariaLabel: name || "The image" });
    const label = (place, text) => element("span", { className: `overlay ${place}` }, text);
    this.labels = { slice: label("top-right"), window: label("bottom-left"), status: label("middle") };
    this.slider = element("input", { type: "range", min: 0, max: this.count - 1, ariaLabel: "Slice" });
    this.slider.addEventListener("input", () => onSlide(this, this.slider.valueAsNumber));
    this.node = element(
      "div",
      { className: "pane" },
      this.canvas,
      element("span", { className: "overlay top-left" }, element("b", {}, name), view.plane),
      ...Object.values(this.labels),
      ...["left", "right", "top", "bottom"].map((edge, i) => label(`edge ${edge}`, view.edges[i])),
      this.count > 1 && this.slider,
    );
    this.resizes = new ResizeObserver(() => this.draw());
    this.resizes.observe(this.canvas);
  }

  close() {
    this.closed = true;
    this.resizes.disconnect();
  }

  /** Back to how the study presents the case. Resolves once that is on the screen. */
  reset(zoom) {
    const [slice, row, column] = this.view.centre;
    const middle = [(this.columns / 2 - column) * this.columnStep, (this.rows / 2 - row) * this.rowStep];
    Object.assign(this, { zoom, centre: zoom > 1 ? [0, 0] : middle, inverted: false });
    this.setWindow(...this.view.window);
    return this.showSlice(slice);
  }

  get depth() {
    return (this.number - this.view.centre[0]) * this.sliceStep;
  }

  showDepth(depth) {
    return this.showSlice(this.view.centre[0] + Math.round(depth / this.sliceStep));
  }

  async showSlice(wanted) {
    const number = (this.number = this.slider.value = clamp(wanted, 0, this.count - 1));
    if (!this.shown) this.labels.status.textContent = "Loading…";
    const pixels = await this.fetchSlice(number);
    if (!pixels || number !== this.number) return;
    this.shown = { number, pixels };
    this.labels.status.textContent = "";
    this.repaint();
    for (let step = 1; step <= SLICES_AHEAD; step++) {
      for (const near of [number + step, number - step])
        if (near >= 0 && near < this.count) this.fetchSlice(near);
    }
  }

  /** The slice's pixels, or null once the case has been left. The longest unused slices are forgotten. */
  fetchSlice(number) {
    const attempt = async () => (this.closed ? null : this.decode(await this.load(number)));
    const onFailure = () => {
      if (number === this.number) this.labels.status.textContent = "No connection. Trying again…";
    };
    const onRefusal = (error) => {
      if (!(error instanceof Refusal)) throw error;
      if (number === this.number) this.labels.status.textContent = `${error.message} Reload the page.`;
      return null;
    };
    const pixels = this.slices.get(number) ?? persist(attempt, onFailure).catch(onRefusal);
    this.slices.delete(number);
    this.slices.set(number, pixels);
    const room = Math.max(KEPT_BYTES / (2 * this.rows * this.columns), 4 * SLICES_AHEAD);
    if (this.slices.size > room) this.slices.delete(this.slices.keys().next().value);
    return pixels;
  }

  async decode(response) {
    if (!this.isColour) return new Uint16Array(await response.arrayBuffer());
    const context = element("canvas", { width: this.columns, height: this.rows }).getContext("2d");
    context.drawImage(await createImageBitmap(await response.blob()), 0, 0);
    return context.getImageData(0, 0, this.columns, this.rows).data;
  }

  setWindow(level, width) {
    this.window = [level, Math.max(width, this.view.slope)];
    this.repaint();
  }

  /** CSS pixels to a mm. At zoom 1 the whole image just fits. */
  get scale() {
    const { clientWidth, clientHeight } = this.canvas;
    return this.zoom * this.scaleToFit(clientWidth, clientHeight);
  }

  scaleToFit(width, height) {
    return Math.min(width / (this.columns * this.columnStep), height / (this.rows * this.rowStep));
  }

  positionAt(clientX, clientY) {
    const box = this.canvas.getBoundingClientRect();
    const offsets = [clientX - box.left - box.width / 2, clientY - box.top - box.height / 2];
    return offsets.map((offset, axis) => this.centre[axis] + offset / this.scale);
  }

  zoomAbout(position, factor) {
    const before = this.zoom;
    this.zoom = clamp(before * factor, 0.5, 40);
    this.centre = position.map((fixed, axis) => fixed + ((this.centre[axis] - fixed) * before) / this.zoom);
    this.draw();
  }

  panBy(shift) {
    this.centre = this.centre.map((value, axis) => value - shift[axis]);
    this.draw();
  }

  repaint() {
    this.stale = true;
    this.draw();
  }

  draw() {
    this.frame ??= requestAnimationFrame(() => {
      this.frame = null;
      if (!this.shown || !this.canvas.clientWidth) return;
      if (this.stale) this.applyWindow();
      this.drawNow();
    });
  }

  applyWindow() {
    const { pixels } = this.shown;
    const [level, width] = this.window;
    const grey = new Uint8ClampedArray(this.isColour ? 256 : 65536);
    for (let stored = 0; stored < grey.length; stored++) {
      const fraction = (stored * this.view.slope + this.view.intercept - level) / width;
      grey[stored] = 255 * (0.5 + (this.inverted ? -fraction : fraction));
    }
    const image = new ImageData(this.columns, this.rows);
    const out = image.data;
    for (let i = 0; i < out.length; i += 4) {
      if (this.isColour)
        for (let channel = i; channel < i + 3; channel++) out[channel] = grey[pixels[channel]];
      else out[i] = out[i + 1] = out[i + 2] = grey[pixels[i >> 2]];
      out[i + 3] = 255;
    }
    this.picture.getContext("2d").putImageData(image, 0, 0);
    this.stale = false;
  }

  drawNow() {
    const { clientWidth: width, clientHeight: height } = this.canvas;
    const { scale } = this;
    Object.assign(this.canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
    const context = this.canvas.getContext("2d");
    context.scale(devicePixelRatio, devicePixelRatio);
    context.imageSmoothingQuality = "high";
    const x = (column) =>
      width / 2 + ((column - this.view.centre[2]) * this.columnStep - this.centre[0]) * scale;
    const y = (row) => height / 2 + ((row - this.view.centre[1]) * this.rowStep - this.centre[1]) * scale;
    context.drawImage(this.picture, x(0), y(0), x(this.columns) - x(0), y(this.rows) - y(0));

    const box = this.marker && this.view.boxes[this.shown.number];
    if (box) {
      const [left, top] = [
        Math.max(x(box[1]) - MARKER_GAP, x(0) + 3),
        Math.max(y(box[0]) - MARKER_GAP, y(0) + 3),
      ];
      const right = Math.min(x(box[3]) + MARKER_GAP, x(this.columns) - 3);
      drawCorners(context, left, top, right, Math.min(y(box[2]) + MARKER_GAP, y(this.rows) - 3));
    }
    if (this.view.in_mm)
      drawRuler(context, scale, width - 14, height - (this.count > 1 ? 36 : 14), width / 4);

    const decimals = clamp(2 - Math.floor(Math.log10(this.window[1])), 0, 12);
    const [level, windowWidth] = this.window.map((value) => value.toFixed(decimals));
    const windowText = this.isColour ? "" : `\nW ${windowWidth}  L ${level}`;
    this.labels.window.textContent = `Zoom ${this.zoom.toFixed(1)}×${windowText}`;
    this.labels.slice.textContent = this.count > 1 ? `Slice ${this.shown.number + 1} / ${this.count}` : "";
  }
}

/** Corners only, set off from the lesion, so that they hide none of its margin and suggest no outline. */
function drawCorners(context, left, top, right, bottom) {
  const arm = clamp(Math.min(right - left, bottom - top) / 4, 6, 18);
  context.beginPath();
  for (const [x, alongX] of [
    [left, arm],
    [right, -arm],
  ]) {
    for (const [y, alongY] of [
      [top, arm],
      [bottom, -arm],
    ]) {
      context.moveTo(x + alongX, y);
      context.lineTo(x, y);
      context.lineTo(x, y + alongY);
    }
  }
  strokeOnAnyGround(context, MARKER_COLOUR);
}

function drawRuler(context, scale, right, y, longest) {
  const mm = [100, 50, 20, 10, 5, 2, 1, 0.5, 0.2].find((length) => length * scale <= longest) ?? 0.1;
  const left = right - mm * scale;
  context.beginPath();
  for (const point of [
    [left, y - 4],
    [left, y],
    [right, y],
    [right, y - 4],
  ])
    context.lineTo(...point);
  strokeOnAnyGround(context, "#d5dde6");
  Object.assign(context, { font: "11px system-ui, sans-serif", textAlign: "center", fillStyle: "#d5dde6" });
  Object.assign(context, { shadowColor: "#000", shadowBlur: 3 });
  context.fillText(`${mm} mm`, (left + right) / 2, y - 6);
}

function strokeOnAnyGround(context, colour) {
  for (const [strokeStyle, lineWidth] of [
    ["#0009", 3.5],
    [colour, 1.5],
  ]) {
    Object.assign(context, { strokeStyle, lineWidth, lineCap: "round" });
    context.stroke();
  }
}
