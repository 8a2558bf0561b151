// An SVG element that can be panned and zoomed.

import { add, computeBounds, computeCentre, computeDistance, scale, subtract } from "./geometry.js";
import { createShape } from "./page.js";

const MIN_DRAG_PX = 4;
const FIT_MARGIN = 0.94;
const MIN_ZOOM = 1e-3;
const MAX_ZOOM = 1e3;
const ZOOM_PER_WHEEL_PX = 0.002;

/**
 * World coordinates are metres on a map, or a photograph's pixels. `background` and `shapes` hold local coordinates,
 * which are relative to `origin` because SVG has single precision. `overlay` holds screen pixels.
 * It dispatches "render", at most once per frame.
 */
export class Viewport extends EventTarget {
  zoom = 1; // screen pixels per world unit
  background = createShape("g", {});
  shapes = createShape("g", {});
  overlay = createShape("g", {});
  /** Return the handlers {drag, drop, click} for a press. Without `drag`, dragging pans. */
  onPress = () => ({});
  #world = createShape("g", {});
  #centre = [0, 0]; // local coordinates
  #size = [0, 0];
  #isRenderDue = false;

  constructor(svg, origin, isYUp) {
    super();
    Object.assign(this, { svg, origin, ySign: isYUp ? -1 : 1 });
    this.#world.append(this.background, this.shapes);
    svg.append(this.#world, this.overlay);
    svg.addEventListener("pointerdown", (event) => this.#startGesture(event));
    svg.addEventListener("wheel", (event) => this.#zoomAtPointer(event), { passive: false });
    svg.addEventListener("contextmenu", (event) => event.preventDefault());
    new ResizeObserver(() => this.requestRender()).observe(svg);
  }

  toLocal([x, y]) {
    return [x - this.origin[0], (y - this.origin[1]) * this.ySign];
  }

  toScreen(point) {
    return add(scale(subtract(this.toLocal(point), this.#centre), this.zoom), scale(this.#size, 0.5));
  }

  /** Return the world point under a pointer `event`. */
  toWorld(event) {
    const { left, top } = this.svg.getBoundingClientRect();
    return this.#unproject([event.clientX - left, event.clientY - top]);
  }

  /** Return the bounding box of the visible part of the world. */
  getBounds() {
    return computeBounds([this.#unproject([0, 0]), this.#unproject(this.#size)]);
  }

  /** Return a polygon or polyline for `shapes`, through the world `points`. */
  createOutline(name, points, className = "") {
    return createShape(name, { points: points.map((point) => this.toLocal(point)).join(" "), class: className });
  }

  /** Show all of the world `points`, at a zoom of at most `maxZoom`. */
  fitPoints(points, maxZoom = MAX_ZOOM) {
    if (!points.length || !this.svg.clientWidth) return;
    const [low, high] = computeBounds(points);
    const [width, height] = subtract(high, low);
    this.#centre = this.toLocal(computeCentre([low, high]));
    this.zoom = Math.min(maxZoom, FIT_MARGIN * Math.min(this.svg.clientWidth / width, this.svg.clientHeight / height));
    this.requestRender();
  }

  /** Show the map's `background` tiles of `floor`. Each is requested when it first comes into view. */
  showTiles({ tiles, tile_side_m: sideM }, floor) {
    const pending = new Map();
    for (const tile of tiles.filter((tile) => tile.floor === floor)) {
      const [x, y] = this.toLocal([tile.x * sideM, (tile.y + 1) * sideM]);
      const side = sideM * 1.003; // a slight overlap hides the seams
      pending.set(tile, createShape("image", { x, y, width: side, height: side }));
    }
    this.background.replaceChildren();
    for (const image of pending.values()) this.background.append(image);
    this.#loadVisibleTiles = () => {
      const [low, high] = this.getBounds().map((corner) => corner.map((value) => Math.floor(value / sideM)));
      for (const [tile, image] of pending) {
        if (tile.x < low[0] || tile.x > high[0] || tile.y < low[1] || tile.y > high[1]) continue;
        image.setAttribute("href", `images/${tile.name}`);
        pending.delete(tile);
      }
    };
    this.requestRender();
  }

  requestRender() {
    if (this.#isRenderDue) return;
    this.#isRenderDue = true;
    requestAnimationFrame(() => {
      this.#isRenderDue = false;
      this.#size = [this.svg.clientWidth, this.svg.clientHeight];
      const [x, y] = this.toScreen(this.origin);
      const transform = `translate(${x} ${y}) scale(${this.zoom})`;
      if (transform !== this.#world.getAttribute("transform")) this.#world.setAttribute("transform", transform);
      this.#loadVisibleTiles();
      this.dispatchEvent(new Event("render"));
    });
  }

  #loadVisibleTiles = () => {};

  #unproject(pixel) {
    const [x, y] = add(scale(subtract(pixel, scale(this.#size, 0.5)), 1 / this.zoom), this.#centre);
    return add([x, y * this.ySign], this.origin);
  }

  /** Pan so that the world `point` lies under the pointer `event`. */
  #panTo(point, event) {
    this.#centre = add(this.#centre, subtract(this.toLocal(point), this.toLocal(this.toWorld(event))));
    this.requestRender();
  }

  #zoomAtPointer(event) {
    event.preventDefault();
    const point = this.toWorld(event);
    this.zoom = Math.min(MAX_ZOOM, Math.max(MIN_ZOOM, this.zoom * Math.exp(-event.deltaY * ZOOM_PER_WHEEL_PX)));
    this.#panTo(point, event);
  }

  #startGesture(press) {
    document.activeElement?.blur(); // an input must commit its value before the selection changes
    const start = this.toWorld(press);
    const { drag, drop, click } = press.button === 0 ? this.onPress(press, start) : {};
    const listeners = new AbortController();
    const listen = (type, listener) => this.svg.addEventListener(type, listener, { signal: listeners.signal });
    let isDragging = false;
    this.svg.setPointerCapture(press.pointerId);
    listen("pointermove", (event) => {
      isDragging ||= computeDistance([event.clientX, event.clientY], [press.clientX, press.clientY]) >= MIN_DRAG_PX;
      if (isDragging && drag) drag(this.toWorld(event));
      else if (isDragging) this.#panTo(start, event);
    });
    listen("pointerup", (event) => {
      listeners.abort();
      (isDragging ? drop : click)?.(this.toWorld(event));
    });
    listen("pointercancel", () => listeners.abort());
  }
}
