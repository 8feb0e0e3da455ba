// A case's panes side by side, with the toolbar, mouse, touch and keys that work on them.

import { byId, element, request } from "./common.js";
import { Pane } from "./pane.js";

const TOOL_KEYS = { b: "browse", w: "window", z: "zoom", p: "pan" };
const PIXELS_A_SLICE = 10;

export class Viewer {
  constructor(study) {
    Object.assign(this, { study, panes: [], pointers: new Map(), marker: true, wheel: 0 });
    this.grid = byId("panes");
    new ResizeObserver(() => this.arrange()).observe(this.grid);
    this.actions = {
      arrowup: () => this.scroll(1),
      arrowdown: () => this.scroll(-1),
      pageup: () => this.scroll(10),
      pagedown: () => this.scroll(-10),
      l: () => this.panes.forEach((pane) => pane.showDepth(0)),
      m: () => this.setMarker(!this.marker),
      ...(study.fixed ? {} : this.displayActions()),
    };
    for (const button of document.querySelectorAll("#toolbar button")) {
      button.addEventListener("click", () => this.press(button.dataset.key));
    }
    byId("preset").addEventListener("change", ({ target }) => {
      this.activePane((pane) => pane.view.hounsfield).setWindow(...target.value.split(" ").map(Number));
      target.selectedIndex = 0;
      target.blur();
    });
  }

  displayActions() {
    const tools = Object.entries(TOOL_KEYS).map(([key, tool]) => [key, () => this.setTool(tool)]);
    return {
      ...Object.fromEntries(tools),
      "+": () => this.zoom([0, 0], 1.25),
      "=": () => this.zoom([0, 0], 1.25),
      "-": () => this.zoom([0, 0], 0.8),
      i: () => Object.assign(this.active, { inverted: !this.active.inverted }).repaint(),
      r: () => this.reset(),
    };
  }

  /** Do what a key stands for, and say whether it stands for anything. */
  press(key) {
    const action = Object.hasOwn(this.actions, key) && this.panes.length && this.actions[key];
    if (action) action();
    return Boolean(action);
  }

  /** Resolves once every sequence is on the screen. */
  show(step, views) {
    this.clear();
    const nodes = views.map((view, index) => {
      const name = this.study.sequences[index].replaceAll("_", " ").toUpperCase();
      if (!view) return absentPane(name);
      const load = (number) => request(`reader/steps/${step}/views/${index}/slices/${number}`);
      const pane = new Pane(name, view, load, (from, number) => this.goToSlice(from, number));
      this.panes.push(pane);
      this.listenTo(pane);
      return pane.node;
    });
    this.grid.replaceChildren(...nodes);
    this.activate(this.panes[0]);
    this.arrange();
    this.fitToolbar();
    this.setMarker(true);
    return this.reset();
  }

  clear() {
    for (const pane of this.panes.splice(0)) pane.close();
    this.grid.replaceChildren();
    this.grid.classList.remove("enlarged");
    this.pointers.clear();
  }

  reset() {
    return Promise.all(this.panes.map((pane) => pane.reset(this.study.zoom)));
  }

  /** Offer only the tools that this case and this study allow. */
  fitToolbar() {
    const any = (test) => this.panes.some(test);
    const has = {
      slices: any((pane) => pane.count > 1),
      marker: any((pane) => Object.keys(pane.view.boxes).length),
      hounsfield: any((pane) => pane.view.hounsfield),
      free: !this.study.fixed,
      fixed: this.study.fixed,
    };
    for (const node of document.querySelectorAll("[data-needs]")) {
      node.hidden = !node.dataset.needs.split(" ").every((need) => has[need]);
    }
    const kept = this.tool === "browse" && !has.slices ? null : this.tool;
    this.setTool(has.fixed ? "browse" : (kept ?? (any((pane) => pane.isColour) ? "pan" : "window")));
  }

  /** The number of columns that shows the images largest. */
  arrange() {
    const count = this.grid.classList.contains("enlarged") ? 1 : this.grid.children.length;
    const { clientWidth, clientHeight } = this.grid;
    const scale = (columns) =>
      this.active.scaleToFit(clientWidth / columns, clientHeight / Math.ceil(count / columns));
    let best = 1;
    for (let columns = 2; columns <= count; columns++) if (scale(columns) > scale(best)) best = columns;
    this.grid.style.gridTemplateColumns = `repeat(${best}, minmax(0, 1fr))`;
  }

  activate(pane) {
    this.active = pane;
    for (const other of this.panes) other.node.classList.toggle("active", other === pane);
  }

  activePane(suits) {
    return suits(this.active) ? this.active : (this.panes.find(suits) ?? this.active);
  }

  setTool(tool) {
    this.tool = this.grid.dataset.tool = tool;
    for (const [key, name] of Object.entries(TOOL_KEYS)) toolbarButton(key).ariaPressed = name === tool;
  }

  setMarker(shown) {
    this.marker = toolbarButton("m").ariaPressed = shown;
    for (const pane of this.panes) Object.assign(pane, { marker: shown }).draw();
  }

  scroll(slices) {
    const pane = this.activePane((candidate) => candidate.count > 1);
    this.goToSlice(pane, pane.number + slices);
  }

  /** Sequences in one plane follow each other by distance from the lesion, whatever their slice gaps. */
  goToSlice(from, number) {
    from.showSlice(number);
    for (const pane of this.panes) {
      if (pane !== from && pane.view.plane === from.view.plane) pane.showDepth(from.depth);
    }
  }

  zoom(position, factor) {
    for (const pane of this.panes) pane.zoomAbout(position, factor);
  }

  pan(from, dx, dy) {
    const shift = [dx / from.scale, dy / from.scale];
    for (const pane of this.panes) pane.panBy(shift);
  }

  listenTo(pane) {
    const on = (type, listener) => pane.canvas.addEventListener(type, listener, { passive: false });
    on("pointerenter", () => this.pointers.size || this.activate(pane));
    on("pointerdown", (event) => {
      this.activate(pane);
      document.activeElement?.blur();
      pane.canvas.setPointerCapture(event.pointerId);
      const { clientX: x, clientY: y } = event;
      this.pointers.set(event.pointerId, {
        x,
        y,
        startY: y,
        slice: pane.number,
        anchor: pane.positionAt(x, y),
      });
    });
    on("pointermove", (event) => this.drag(pane, event));
    on("lostpointercapture", (event) => this.pointers.delete(event.pointerId));
    on("wheel", (event) => this.turnWheel(pane, event));
    on("contextmenu", (event) => event.preventDefault());
    on("dblclick", () => {
      if (this.study.fixed) return;
      this.grid.classList.toggle("enlarged");
      this.arrange();
    });
  }

  drag(pane, event) {
    const pointer = this.pointers.get(event.pointerId);
    if (!pointer) return;
    const before = { ...pointer };
    Object.assign(pointer, { x: event.clientX, y: event.clientY });
    const [dx, dy] = [pointer.x - before.x, pointer.y - before.y];
    const tool = this.study.fixed ? "browse" : this.toolFor(event);
    if (tool === "browse") {
      this.goToSlice(pane, pointer.slice + Math.round((pointer.startY - pointer.y) / PIXELS_A_SLICE));
    } else if (tool === "window") {
      const [level, width] = pane.window;
      pane.setWindow(level + (dy * width) / 300, width * Math.exp(dx / 200));
    } else if (tool === "zoom") {
      this.zoom(pointer.anchor, Math.exp(-dy / 150));
    } else if (tool === "pan") {
      this.pan(pane, dx, dy);
    } else {
      const other = [...this.pointers.values()].find((candidate) => candidate !== pointer);
      const apart = ({ x, y }) => Math.max(Math.hypot(x - other.x, y - other.y), 1);
      this.pan(pane, dx / 2, dy / 2);
      const between = pane.positionAt((pointer.x + other.x) / 2, (pointer.y + other.y) / 2);
      this.zoom(between, apart(pointer) / apart(before));
    }
  }

  toolFor(event) {
    if (this.pointers.size > 1) return "pinch";
    if (event.buttons & 2) return "zoom";
    return event.buttons & 4 || event.shiftKey ? "pan" : this.tool;
  }

  turnWheel(pane, event) {
    event.preventDefault();
    const pixels = event.deltaMode ? 40 * event.deltaY : event.deltaY;
    if (event.ctrlKey || pane.count === 1) {
      if (!this.study.fixed)
        this.zoom(pane.positionAt(event.clientX, event.clientY), Math.exp(-pixels / 400));
      return;
    }
    // A mouse's notch is one slice. A trackpad's many small events add up to one.
    this.wheel += pixels;
    if (Math.abs(this.wheel) < 30) return;
    this.goToSlice(pane, pane.number - Math.sign(this.wheel));
    this.wheel = 0;
  }
}

const toolbarButton = (key) => document.querySelector(`#toolbar [data-key="${key}"]`);

function absentPane(name) {
  return element(
    "div",
    { className: "pane absent" },
    element("span", { className: "overlay top-left" }, element("b", {}, name)),
    element("span", { className: "overlay middle" }, "Not available for this case"),
  );
}
