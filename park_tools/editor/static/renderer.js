// Draws an editor's records in its viewport.

import { computeCentre, computeSides, getOuterIndices, isInsideBounds, splitRow } from "./geometry.js";
import { createShape } from "./page.js";

const MIN_LABELLED_SIDE_PX = 14;
const MIN_DETAILED_SIDE_PX = 44; // a smaller slot shows only the first line of its label
const MAX_LABEL_COUNT = 600;
const MAX_DETAILED_COUNT = 1500; // of the slots in view, above which entrances are not drawn
const LINE_HEIGHT_PX = 14;

export class Renderer {
  drawn = new Map(); // by key: the record, its SVG group, and its slots' corners and centres
  #editor;

  constructor(editor) {
    this.#editor = editor;
  }

  /** Draw the visible records. Only those that have changed get new elements. */
  drawShapes() {
    const { records } = this.#editor.store;
    for (const [key, { record, group }] of this.drawn) {
      if (records.get(key) === record && this.#editor.isVisible(key, record)) continue;
      group.remove();
      this.drawn.delete(key);
    }
    for (const [key, record] of records) {
      if (!this.#editor.isVisible(key, record)) continue;
      const { group, quads } = this.drawn.get(key) ?? this.#drawRecord(key, record);
      const classes = [...this.#editor.listClasses(key, record), this.#editor.selection.has(key) ? "selected" : ""];
      setClass(group, classes.join(" "));
      quads.forEach((_, index) => setClass(group.children[index], this.#editor.describeSlot(key, record, index).state));
    }
  }

  #drawRecord(key, record) {
    const { points } = record;
    const quads = points.length > 1 ? splitRow(points) : [];
    const group = createShape("g", { "data-key": key });
    group.append(...quads.map((quad) => this.#editor.viewport.createOutline("polygon", quad)));
    group.append(this.#editor.viewport.createOutline("polyline", points.slice(0, points.length / 2)));
    if (this.#editor.isUnderneath(key)) this.#editor.viewport.shapes.prepend(group);
    else this.#editor.viewport.shapes.append(group);
    this.drawn.set(key, { record, group, quads, centres: quads.map(computeCentre) });
    return this.drawn.get(key);
  }

  /** Draw what keeps its size on the screen, with the current tool's `clicks` and the polygons `guides`. */
  drawOverlay(clicks, guides) {
    const elements = this.#buildLabels();
    const addCircle = (point, r, attributes) => {
      const [cx, cy] = this.#editor.viewport.toScreen(point);
      elements.push(createShape("circle", { cx, cy, r, ...attributes }));
    };
    for (const [key, { record }] of this.drawn) {
      const isSelected = this.#editor.selection.has(key);
      if (record.points.length === 1) {
        addCircle(record.points[0], 7, { "data-key": key, class: isSelected ? "marker selected" : "marker" });
        const [x, y] = this.#editor.viewport.toScreen(record.points[0]);
        elements.push(createShape("text", { x, y: y - 17 }, this.#editor.describeMarker(key, record)));
      } else if (isSelected && this.#editor.selection.size === 1 && this.#editor.tool === "select") {
        const outerIndices = getOuterIndices(record.points);
        record.points.forEach((point, index) =>
          addCircle(point, outerIndices.includes(index) ? 6.5 : 4, {
            "data-key": key,
            "data-corner": index,
            class: "handle",
          }),
        );
      }
    }
    for (const point of clicks) addCircle(point, 4, { class: "handle guide" });
    for (const outline of guides) {
      const points = outline.map((point) => this.#editor.viewport.toScreen(point)).join(" ");
      elements.push(createShape("polygon", { points, class: "guide" }));
    }
    this.#editor.viewport.overlay.replaceChildren(...elements);
  }

  #buildLabels() {
    const bounds = this.#editor.viewport.getBounds();
    const slots = [...this.drawn].flatMap(([key, { record, quads, centres }]) =>
      quads.flatMap((quad, index) => (isInsideBounds(centres[index], bounds) ? [{ key, record, quad, index }] : [])),
    );
    this.#editor.viewport.svg.classList.toggle("overview", slots.length > MAX_DETAILED_COUNT);
    if (slots.length > MAX_LABEL_COUNT) return [];
    return slots.flatMap(({ key, record, quad, index }) => {
      const sidePx = Math.min(...computeSides(quad).map((side) => Math.hypot(...side))) * this.#editor.viewport.zoom;
      if (sidePx < MIN_LABELLED_SIDE_PX) return [];
      const { label, details = [], abbreviation } = this.#editor.describeSlot(key, record, index);
      const lines = [label, ...(sidePx >= MIN_DETAILED_SIDE_PX ? details : [abbreviation])].filter(Boolean);
      const [x, y] = this.#editor.viewport.toScreen(computeCentre(quad));
      return lines.map((line, row) =>
        createShape("text", { x, y: y + (row - (lines.length - 1) / 2) * LINE_HEIGHT_PX }, line),
      );
    });
  }
}

/** Set the class of `element` only if it differs, since every change makes the browser restyle it. */
function setClass(element, className) {
  if (element.getAttribute("class") !== className) element.setAttribute("class", className);
}
