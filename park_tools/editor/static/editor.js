// What both modes share: drawing the records, selecting and dragging them, and clicking new ones.

import {
  add,
  computeBounds,
  computeCentre,
  computeDistance,
  findNearest,
  isConvex,
  isInsideBounds,
  rotateArray,
  splitRow,
  subtract,
} from "./geometry.js";
import { getElement, showMessage } from "./page.js";
import { Renderer } from "./renderer.js";
import { Store } from "./store.js";

const SNAP_RADIUS_PX = 7;

/**
 * A record's `points` are a row of slots (see geometry.js), or the single point of a marker. A subclass provides:
 * `tools` (by name: `hints` with one for each click, `addRecords(clicks)` and perhaps `buildGuide(clicks)`), `sharedRadius`,
 * `describeSlot`, `isValidSlot`, `updatePanel`, `fitView`, `deleteSelection`, `save`, `exportDraft` and `importDraft`.
 */
export class Editor {
  store = new Store();
  selection = new Set();
  tool = "select";
  #clicks = []; // of the current tool
  #pointer;
  #selectionBox;
  #renderer = new Renderer(this);

  constructor(viewport) {
    this.viewport = viewport;
    viewport.onPress = (event, point) => this.#startGesture(event, point);
    viewport.addEventListener("render", () => this.#renderer.drawOverlay(this.#clicks, this.#listGuides()));
    viewport.svg.addEventListener("pointermove", (event) => {
      this.#pointer = this.#snapPoint(viewport.toWorld(event), event);
      if (this.#clicks.length) viewport.requestRender();
    });
    this.store.addEventListener("change", () => this.refresh());
  }

  /** Return whether `record` is drawn, and so can be selected. */
  isVisible() {
    return true;
  }

  /** Return whether the record `key` is drawn under the others, so that it takes none of their clicks. */
  isUnderneath() {
    return false;
  }

  /** Return the class names of a record as a whole. */
  listClasses() {
    return [];
  }

  /** Return the record that results when the user moves `record` to `points`. */
  moveRecord(record, points) {
    return { ...record, points };
  }

  /** Return the record that results when the user moves its corner `index` to `target`. */
  moveCorner(record, index, target) {
    return this.moveRecord(record, record.points.with(index, target));
  }

  /** Return the key and the record of everything that is selected. */
  listSelected() {
    return [...this.selection].map((key) => [key, this.store.records.get(key)]);
  }

  /** Replace each selected record by `update(record)`, as one step of the history. */
  updateSelection(update, gesture) {
    this.store.applyChanges(
      this.listSelected().map(([key, record]) => [key, update(record)]),
      gesture,
    );
  }

  selectKeys(keys) {
    this.selection = new Set(keys);
    this.refresh();
  }

  selectAll() {
    this.selectKeys(this.#renderer.drawn.keys());
  }

  setTool(name) {
    if (name !== "select" && !this.tools[name]) return;
    this.tool = name;
    this.#clicks = [];
    this.refresh();
  }

  /** Take back the current tool's last click, or else the last step of the history. */
  undo() {
    if (this.#clicks.pop()) this.refresh();
    else this.store.undo();
  }

  /** Move the selection by `pixels`, [right, down] on the screen. Consecutive moves form one step of the history. */
  nudgeSelection([right, down]) {
    const gesture = [...this.selection].join();
    const offset = [right / this.viewport.zoom, (down * this.viewport.ySign) / this.viewport.zoom];
    this.updateSelection(
      (record) =>
        this.moveRecord(
          record,
          record.points.map((point) => add(point, offset)),
        ),
      gesture,
    );
  }

  /** Make the next side the entrance of each selected slot. */
  turnEntrances() {
    this.updateSelection((record) => this.turnEntrance(record));
  }

  /** Return `record` with its next side as the entrance. */
  turnEntrance(record) {
    return this.moveRecord(record, rotateArray(record.points, 1));
  }

  isValidRow(points) {
    return points.length === 1 || splitRow(points).every((quad) => isConvex(quad) && this.isValidSlot(quad));
  }

  /** Bring the canvas and the panel up to date with the records, the selection and the tool. */
  refresh() {
    this.#renderer.drawShapes();
    this.selection = new Set([...this.selection].filter((key) => this.#renderer.drawn.has(key)));
    for (const button of document.querySelectorAll("[data-tool]"))
      button.ariaPressed = button.dataset.tool === this.tool;
    this.viewport.svg.classList.toggle("drawing", this.tool !== "select");
    getElement("hint").textContent = this.tools[this.tool]?.hints[this.#clicks.length] ?? "";
    getElement("selection").hidden = !this.selection.size;
    this.updatePanel();
    this.viewport.requestRender();
  }

  #listGuides() {
    if (this.#selectionBox) {
      const [low, high] = this.#selectionBox;
      return [[low, [high[0], low[1]], high, [low[0], high[1]]]];
    }
    const clicks = [...this.#clicks, this.#pointer ?? this.#clicks.at(-1)];
    return this.#clicks.length ? (this.tools[this.tool].buildGuide?.(clicks) ?? [clicks]) : [];
  }

  /** Return the corner near `point` if a tool is active and Alt is not held, and otherwise `point`. */
  #snapPoint(point, event) {
    if (this.tool === "select" || event.altKey) return point;
    const corners = [...this.#renderer.drawn.values()].flatMap(({ record }) => record.points);
    return findNearest(corners, point, SNAP_RADIUS_PX / this.viewport.zoom) ?? point;
  }

  #startGesture(event, start) {
    const { key, corner } = event.target.closest("[data-key]")?.dataset ?? {};
    const isOnMarker = this.tool === "point" && this.store.records.get(key)?.points.length === 1;
    if (this.tool !== "select" && !isOnMarker)
      return { click: (point) => this.#addClick(this.#snapPoint(point, event)) };
    if (corner) return { drag: this.#startCornerDrag(key, Number(corner), start, event.altKey) };
    if (event.shiftKey) return this.#startBoxSelection(key, start);
    if (!key) return { click: () => this.selectKeys([]) };
    if (!this.selection.has(key)) this.selectKeys([key]);
    const selected = this.listSelected();
    const gesture = Symbol();
    const drag = (point) =>
      this.store.applyChanges(
        selected.map(([key, record]) => [
          key,
          this.moveRecord(
            record,
            record.points.map((corner) => add(corner, subtract(point, start))),
          ),
        ]),
        gesture,
      );
    return { drag, click: () => this.selectKeys([key]) };
  }

  /** Return the handler that drags a corner and, unless `isAlone`, the coincident corners of its neighbours. */
  #startCornerDrag(draggedKey, draggedIndex, start, isAlone) {
    const dragged = this.store.records.get(draggedKey).points[draggedIndex];
    const corners = [...this.#renderer.drawn].flatMap(([key, { record }]) => {
      if (key === draggedKey) return [{ key, record, index: draggedIndex }];
      const index = record.points.findIndex((point) => computeDistance(point, dragged) <= this.sharedRadius);
      return isAlone || index < 0 || record.deleted ? [] : [{ key, record, index }];
    });
    const gesture = Symbol();
    return (point) => {
      const target = add(dragged, subtract(point, start));
      const changes = corners.map(({ key, record, index }) => [key, this.moveCorner(record, index, target, isAlone)]);
      if (changes.every(([, record]) => this.isValidRow(record.points))) this.store.applyChanges(changes, gesture);
    };
  }

  #startBoxSelection(pressedKey, start) {
    return {
      click: () => pressedKey && this.selectKeys(this.selection.symmetricDifference(new Set([pressedKey]))),
      drag: (point) => {
        this.#selectionBox = computeBounds([start, point]);
        this.viewport.requestRender();
      },
      drop: (point) => {
        const bounds = computeBounds([start, point]);
        const inside = [...this.#renderer.drawn].filter(([, { record }]) =>
          isInsideBounds(computeCentre(record.points), bounds),
        );
        this.#selectionBox = undefined;
        this.selectKeys([...this.selection, ...inside.map(([key]) => key)]);
      },
    };
  }

  #addClick(point) {
    const { hints, addRecords } = this.tools[this.tool];
    showMessage("");
    this.#clicks.push(point);
    if (this.#clicks.length === hints.length) addRecords(this.#clicks.splice(0));
    this.refresh();
  }
}
